! The Fortran module. Prints what each call returned.
program api
  use, intrinsic :: iso_c_binding
  use umshim
  implicit none
  real(8), allocatable :: small(:), large(:, :)
  integer(c_size_t), parameter :: bytes = 8 * 100 * 100
  integer :: results(7)

  results(1) = umshim_set('threshold', '70K')
  allocate(small(8900), large(100, 100), source=0d0)
  results(2) = umshim_kind(small)
  results(3) = umshim_kind(large)
  results(4) = umshim_prefetch(large, bytes, UMSHIM_HOST)
  results(5) = umshim_advise(large(1, 1), bytes, UMSHIM_SET_READ_MOSTLY, 0)
  results(6) = int(umshim_counter('live_bytes'))
  deallocate(large)
  results(7) = umshim_trim(0_c_size_t)
  print '(l1, 8(1x, i0))', umshim_active(), results, umshim_counter('held_bytes')
end program
