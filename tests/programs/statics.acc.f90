! A derived type whose pointers lead to module and COMMON data, with no deep copy. The COMMON block
! is too large to be registered on a guess. It needs unified memory.
module tables
  implicit none
  real(8), target :: weights(5) = [1, 2, 3, 4, 5]
  type view
    real(8), pointer :: field(:), weights(:)
  end type
end module

program statics
  use tables
  implicit none
  integer, parameter :: count = 3000, stride = 1000
  real(8), target :: field(count * stride)
  common /state/ field
  type(view) :: v
  integer :: i

  field = 0
  v%field => field
  v%weights => weights
  !$acc parallel loop copyin(v)
  do i = 1, count
    v%field(i * stride) = v%weights(mod(i, 5) + 1)
  end do
  if (nint(sum(field)) /= 3 * count) error stop 'wrong'
  print '(a)', 'right'
end program
