! A multi-block solver with derived types. Usage: multiblock deep|shallow BLOCKS SMALL_EVERY
! "deep" does the manual deep copy; "shallow" needs unified memory. Every SMALL_EVERY-th block is
! below the threshold. With 500 blocks the array of blocks is itself a large allocation.
module blocks
  implicit none
  type block
    integer :: n
    real(8), allocatable :: u(:), v(:)
  end type
contains
  subroutine smooth(b)
    type(block), intent(inout) :: b(:)
    integer :: k, i, count
    count = size(b)
    !$acc parallel loop gang copy(b)
    do k = 1, count
      !$acc loop vector
      do i = 2, b(k)%n - 1
        b(k)%v(i) = (b(k)%u(i - 1) + b(k)%u(i + 1)) / 2 + 1
      end do
      !$acc loop vector
      do i = 2, b(k)%n - 1
        b(k)%u(i) = b(k)%v(i)
      end do
    end do
  end subroutine

  subroutine shift(values, n)
    integer, intent(in) :: n
    real(8), intent(inout) :: values(n)
    integer :: i
    !$acc parallel loop present(values)
    do i = 1, n
      values(i) = values(i) + 1
    end do
  end subroutine

  ! GCC 12 spoils the device's descriptor if the update names the component itself.
  subroutine send(values)
    real(8), intent(in) :: values(1)
    !$acc update device(values)
  end subroutine

  subroutine halve(values)
    real(8), allocatable, intent(inout) :: values(:)
    integer :: i
    !$acc parallel loop default(present)
    do i = 1, size(values)
      values(i) = values(i) / 2
    end do
  end subroutine
end module

program multiblock
  use blocks
  implicit none
  type(block), allocatable :: b(:), expected(:)
  character(16) :: word
  logical :: deep
  integer :: count, small_every, k, n, i, step

  call get_command_argument(1, word)
  deep = word == 'deep'
  call get_command_argument(2, word)
  read (word, *) count
  call get_command_argument(3, word)
  read (word, *) small_every

  allocate(b(count))
  do k = 1, count
    n = merge(50, 9000 + k, mod(k, small_every) == 0)
    b(k)%n = n
    b(k)%u = [(real(mod(i * k, 17), 8), i = 1, n)]
    allocate(b(k)%v(n))
  end do
  expected = b

  if (deep) then
    !$acc enter data copyin(b)
    do k = 1, count
      !$acc enter data copyin(b(k)%u) create(b(k)%v)
    end do
  end if
  do step = 1, 4
    call smooth(b)
    call shift(b(count)%u, b(count)%n)
    call halve(b(1)%u)
    do k = 1, count
      n = b(k)%n
      expected(k)%u(2:n - 1) = (expected(k)%u(:n - 2) + expected(k)%u(3:)) / 2 + 1
    end do
    expected(count)%u = expected(count)%u + 1
    expected(1)%u = expected(1)%u / 2
    ! The exchange between neighbours runs on the host.
    do k = 2, count
      n = b(k - 1)%n
      !$acc update self(b(k - 1)%u(n - 1:n - 1))
      b(k)%u(1) = b(k - 1)%u(n - 1)
      call send(b(k)%u(1:1))
      expected(k)%u(1) = expected(k - 1)%u(n - 1)
    end do
  end do
  if (deep) then
    do k = 1, count
      !$acc exit data copyout(b(k)%u) delete(b(k)%v)
    end do
    !$acc exit data delete(b)
  end if

  do k = 1, count
    if (maxval(abs(b(k)%u - expected(k)%u)) > 1d-12) error stop 'wrong'
  end do
  deallocate(b)
  print '(a)', 'right'
end program
