! Usage: stencil SIDE [tuned]; prints the microseconds of a Jacobi sweep, once warm. It has no data
! clauses, so each loop copies its arrays, unless it is tuned with a data region.
program stencil
  implicit none
  integer, parameter :: warm = 40, sweeps = 100
  real(8), allocatable :: grid(:, :), next(:, :)
  integer(8) :: began, ended, rate
  character(16) :: word
  integer :: n, sweep, i, j

  call get_command_argument(1, word)
  read (word, *) n
  allocate(grid(n, n), next(n, n), source=1d0)
  !$acc data copy(grid, next) if (command_argument_count() > 1)
  do sweep = -warm, sweeps
    if (sweep == 1) call system_clock(began, rate)
    !$acc parallel loop collapse(2)
    do j = 2, n - 1
      do i = 2, n - 1
        next(i, j) = (grid(i - 1, j) + grid(i + 1, j) + grid(i, j - 1) + grid(i, j + 1)) / 2
      end do
    end do
  end do
  call system_clock(ended)
  !$acc end data
  if (abs(next(n / 2, n / 2) - 2) > 0) error stop 'wrong'
  print '(f0.1)', 1d6 * real(ended - began, 8) / real(rate, 8) / sweeps
end program
