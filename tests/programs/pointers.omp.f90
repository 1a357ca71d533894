! OpenMP with Fortran's allocatables and pointers, whose descriptors change between regions.
program pointers
  implicit none
  real(8), allocatable, target :: first(:), second(:)
  real(8), pointer :: current(:)
  integer :: step, i

  allocate(first(20000), second(-5:30000), source=0d0)
  !$omp target enter data map(to: first, second)
  do step = 1, 4
    current => first
    if (mod(step, 2) == 0) current => second
    !$omp target teams distribute parallel do map(current)
    do i = lbound(current, 1), ubound(current, 1)
      current(i) = current(i) + step
    end do
  end do
  !$omp target update from(first)
  if (any(abs(first - 4) > 0)) error stop 'wrong'
  !$omp target exit data map(from: second) map(delete: first)
  if (any(abs(second - 6) > 0)) error stop 'wrong'
  print '(a)', 'right'
end program
