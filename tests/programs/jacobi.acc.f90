! A Jacobi solver with no data clauses. It prints "right" if it matches the same sweeps on the host.
program jacobi
  implicit none
  integer, parameter :: n = 300, sweeps = 40
  real(8), allocatable :: grid(:, :), next(:, :), expected(:, :)
  integer :: sweep, i, j

  allocate(grid(n, n), source=0d0)
  grid(:, 1) = 1
  next = grid
  expected = grid
  do sweep = 1, sweeps
    !$acc parallel loop collapse(2)
    do j = 2, n - 1
      do i = 2, n - 1
        next(i, j) = (grid(i - 1, j) + grid(i + 1, j) + grid(i, j - 1) + grid(i, j + 1)) / 4
      end do
    end do
    !$acc parallel loop collapse(2)
    do j = 2, n - 1
      do i = 2, n - 1
        grid(i, j) = next(i, j)
      end do
    end do
    expected(2:n - 1, 2:n - 1) = (expected(:n - 2, 2:n - 1) + expected(3:, 2:n - 1) &
      + expected(2:n - 1, :n - 2) + expected(2:n - 1, 3:)) / 4
  end do
  if (maxval(abs(grid - expected)) > 1d-12 .or. grid(n / 2, 5) <= 0) error stop 'wrong'
  print '(a)', 'right'
end program
