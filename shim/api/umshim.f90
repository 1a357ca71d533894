! umshim's optional interface for Fortran. See umshim(3).
!
! Compile this file with the program. Nothing is linked: each call looks the library up in the
! running process, so the program also runs without the preload.
module umshim
  use, intrinsic :: iso_c_binding
  implicit none
  private
  public :: umshim_active, umshim_kind, umshim_set, umshim_prefetch, umshim_advise
  public :: umshim_trim, umshim_counter

  integer, parameter, public :: UMSHIM_OK = 0, UMSHIM_ABSENT = 1, UMSHIM_INVALID = 2, &
    UMSHIM_FIXED = 3, UMSHIM_FAILED = 4
  integer, parameter, public :: UMSHIM_KIND_NONE = 0, UMSHIM_KIND_UNREGISTERED = 1, &
    UMSHIM_KIND_REGISTERED = 2, UMSHIM_KIND_PINNED = 3, UMSHIM_KIND_MANAGED = 4, &
    UMSHIM_KIND_MIGRATING = 5
  integer, parameter, public :: UMSHIM_SET_READ_MOSTLY = 1, UMSHIM_UNSET_READ_MOSTLY = 2, &
    UMSHIM_SET_PREFERRED_LOCATION = 3, UMSHIM_UNSET_PREFERRED_LOCATION = 4, &
    UMSHIM_SET_ACCESSED_BY = 5, UMSHIM_UNSET_ACCESSED_BY = 6
  integer, parameter, public :: UMSHIM_HOST = -1

  interface
    type(c_funptr) function dlsym(handle, name) bind(c)
      import
      type(c_ptr), value :: handle
      character(kind=c_char), intent(in) :: name(*)
    end function
  end interface

  abstract interface
    integer(c_int) function active_call() bind(c)
      import
    end function
    integer(c_int) function kind_call(start) bind(c)
      import
      type(c_ptr), value :: start
    end function
    integer(c_int) function set_call(name, text) bind(c)
      import
      character(kind=c_char), intent(in) :: name(*), text(*)
    end function
    integer(c_int) function prefetch_call(start, bytes, device, stream) bind(c)
      import
      type(c_ptr), value :: start, stream
      integer(c_size_t), value :: bytes
      integer(c_int), value :: device
    end function
    integer(c_int) function advise_call(start, bytes, advice, device) bind(c)
      import
      type(c_ptr), value :: start
      integer(c_size_t), value :: bytes
      integer(c_int), value :: advice, device
    end function
    integer(c_int) function trim_call(keep) bind(c)
      import
      integer(c_size_t), value :: keep
    end function
    integer(c_int64_t) function counter_call(name) bind(c)
      import
      character(kind=c_char), intent(in) :: name(*)
    end function
  end interface

contains

  logical function found(name, address)
    character(*), intent(in) :: name
    type(c_funptr), intent(out) :: address
    address = dlsym(c_null_ptr, name // c_null_char)
    found = c_associated(address)
  end function

  logical function umshim_active()
    procedure(active_call), pointer :: library
    type(c_funptr) :: address
    umshim_active = .false.
    if (.not. found('umshim_active', address)) return
    call c_f_procpointer(address, library)
    umshim_active = library() /= 0
  end function

  ! Here and below, pass an array that is contiguous, or its first element.
  integer function umshim_kind(array)
    type(*), dimension(..), target, intent(in) :: array
    procedure(kind_call), pointer :: library
    type(c_funptr) :: address
    umshim_kind = UMSHIM_KIND_NONE
    if (.not. found('umshim_kind', address)) return
    call c_f_procpointer(address, library)
    umshim_kind = library(c_loc(array))
  end function

  integer function umshim_set(name, text)
    character(*), intent(in) :: name, text
    procedure(set_call), pointer :: library
    type(c_funptr) :: address
    umshim_set = UMSHIM_ABSENT
    if (.not. found('umshim_set', address)) return
    call c_f_procpointer(address, library)
    umshim_set = library(trim(name) // c_null_char, trim(text) // c_null_char)
  end function

  integer function umshim_prefetch(array, bytes, device, stream)
    type(*), dimension(..), target, intent(in) :: array
    integer(c_size_t), intent(in) :: bytes
    integer, intent(in) :: device
    type(c_ptr), intent(in), optional :: stream
    procedure(prefetch_call), pointer :: library
    type(c_funptr) :: address
    type(c_ptr) :: queue
    umshim_prefetch = UMSHIM_ABSENT
    if (.not. found('umshim_prefetch', address)) return
    call c_f_procpointer(address, library)
    queue = c_null_ptr
    if (present(stream)) queue = stream
    umshim_prefetch = library(c_loc(array), bytes, int(device, c_int), queue)
  end function

  integer function umshim_advise(array, bytes, advice, device)
    type(*), dimension(..), target, intent(in) :: array
    integer(c_size_t), intent(in) :: bytes
    integer, intent(in) :: advice, device
    procedure(advise_call), pointer :: library
    type(c_funptr) :: address
    umshim_advise = UMSHIM_ABSENT
    if (.not. found('umshim_advise', address)) return
    call c_f_procpointer(address, library)
    umshim_advise = library(c_loc(array), bytes, int(advice, c_int), int(device, c_int))
  end function

  integer function umshim_trim(keep)
    integer(c_size_t), intent(in) :: keep
    procedure(trim_call), pointer :: library
    type(c_funptr) :: address
    umshim_trim = UMSHIM_ABSENT
    if (.not. found('umshim_trim', address)) return
    call c_f_procpointer(address, library)
    umshim_trim = library(keep)
  end function

  integer(c_int64_t) function umshim_counter(name)
    character(*), intent(in) :: name
    procedure(counter_call), pointer :: library
    type(c_funptr) :: address
    umshim_counter = -1
    if (.not. found('umshim_counter', address)) return
    call c_f_procpointer(address, library)
    umshim_counter = library(trim(name) // c_null_char)
  end function

end module
