! A CPU code in the usual Fortran style: allocatable arrays, and temporaries of several sizes.
program temporaries
  implicit none
  real(8), allocatable :: field(:, :)
  integer :: side, step

  do side = 100, 1500, 350
    allocate(field(side, side))
    call random_number(field)
    do step = 1, 30000000 / side**2
      field = smoothed(field)
    end do
    print *, sum(field)
    deallocate(field)
  end do
contains
  function smoothed(old) result(new)
    real(8), intent(in) :: old(:, :)
    real(8), allocatable :: new(:, :)
    new = (cshift(old, 1, 1) + cshift(old, -1, 1) + cshift(old, 1, 2) + cshift(old, -1, 2)) / 4
  end function
end program
