#include "shim/hostmem/address.h"

#include "shim/base/guard.h"
#include "shim/base/maps.h"
#include "shim/base/next.h"
#include "shim/blocks/block_map.h"
#include "shim/hostmem/small_heap.h"
#include "shim/process/libraries.h"
#include "shim/process/objects.h"
#include "shim/process/start_rule.h"

#include <sys/auxv.h>
#include <sys/resource.h>

/* With no limit, Linux still maps nothing this near. */
#define LARGEST_STACK (64 * GIB)
#define LARGE_ARRAY (64 * KIB)

static uintptr_t program_start;
static uintptr_t stack_top;
static _Atomic uintptr_t stack_bottom;
static size_t first_stack_limit;

static Segment segments[1024];
static size_t segment_count;

static uintptr_t array_starts[256];
static size_t array_count;

static size_t stack_limit(void) {
    struct rlimit limit = {0};
    getrlimit(RLIMIT_STACK, &limit);
    return size_min(limit.rlim_cur, LARGEST_STACK);
}

void address_init(void) {
    if (program_start)
        return;
    program_start = getauxval(AT_PHDR);
    small_heap_init();
    /* Linux keeps room for the limit at exec. The program's name is in the topmost page. */
    size_t page = (size_t)getpagesize();
    first_stack_limit = stack_limit();
    stack_top = align_up(getauxval(AT_EXECFN) + 1, page);
    stack_bottom = stack_top - align_down(first_stack_limit, page);
}

AddressSpace address_space(void) {
    /* Mappings start near glibc, where any rarely wrapped function is, and grow down or up from
     * there; the driver may place a block lower. */
    return (AddressSpace){{program_start, (uintptr_t)next.sbrk(0)},
                          {size_min((uintptr_t)next.forkpty / 2, RELAXED_LOAD(&block_map_lowest)),
                           (uintptr_t)1 << 48}};
}

static int add_segments(struct dl_phdr_info *info, size_t size, void *unused) {
    (void)size, (void)unused;
    size_t page = (size_t)getpagesize();
    if (!objects_is_permanent(&(Object){.bias = info->dlpi_addr}))
        return 1;
    if (library_is(info->dlpi_name, LIBRARY_KNOWN) || objects_is_shim(info->dlpi_phdr) ||
        objects_role(info->dlpi_phdr) != CODE_PROGRAM)
        return 0;
    for (const Elf64_Phdr *each = info->dlpi_phdr; each < info->dlpi_phdr + info->dlpi_phnum;
         each++) {
        uintptr_t start = info->dlpi_addr + each->p_vaddr;
        /* Some linkers put the constants in one segment with the code, which then comes first. */
        bool only_code = each->p_flags & PF_X && each->p_offset;
        if (each->p_type == PT_LOAD && !only_code && segment_count < COUNT_OF(segments))
            segments[segment_count++] =
                (Segment){{align_down(start, page), align_up(start + each->p_memsz, page)},
                          each->p_flags & PF_W,
                          !*info->dlpi_name};
    }
    return 0;
}

static void list_segments(void) {
    dl_iterate_phdr(add_segments, NULL);
}

Segment *address_segment(size_t index) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    if (!index)
        pthread_once(&once, list_segments);
    return index < segment_count ? &segments[index] : NULL;
}

Segment *address_segment_at(uintptr_t address) {
    Segment *segment = NULL;
    if (!objects_hold((const void *)address))
        return NULL;
    for (size_t i = 0; (segment = address_segment(i)) && !span_holds(segment->span, address); i++)
        continue;
    return segment;
}

static void list_arrays(void) {
    Image image;
    Object program;
    if (!objects_find((const void *)program_start, &program) || !image_open(&image, THIS_PROGRAM))
        return;
    array_count = image_large_objects(&image, LARGE_ARRAY, array_starts, COUNT_OF(array_starts));
    for (size_t i = 0; i < array_count; i++)
        array_starts[i] += program.bias;
    image_close(&image);
}

bool address_starts_array(uintptr_t address) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, list_arrays);
    for (size_t i = 0; i < array_count; i++)
        if (array_starts[i] == address)
            return true;
    return false;
}

Span address_main_stack(void) {
    return (Span){stack_bottom, stack_top};
}

static Span ask_own_stack(void) {
    if (gettid() == getpid())
        return address_main_stack();
    pthread_attr_t attributes;
    void *lowest = NULL;
    size_t size = 0;
    Guard guard = guard_enter();
    if (!pthread_getattr_np(pthread_self(), &attributes)) {
        pthread_attr_getstack(&attributes, &lowest, &size);
        pthread_attr_destroy(&attributes);
    }
    guard_leave(guard);
    return span_of(lowest, size);
}

/* Linux leaves a gap below a stack, which may be several mappings. */
static bool follow_main_stack(const Mapping *mapping, void *data) {
    Span *run = data;
    *run = (Span){mapping->start == run->end ? run->start : mapping->start, mapping->end};
    if (run->end >= stack_top && run->start < stack_bottom)
        stack_bottom = run->start;
    return run->end < stack_top;
}

Span address_own_stack(void) {
    static _Thread_local Span stack;
    if (UNLIKELY(!stack.end))
        stack = ask_own_stack();
    if (stack.end != stack_top)
        return stack;
    if (UNLIKELY((uintptr_t)__builtin_frame_address(0) < stack_bottom) &&
        stack_limit() > first_stack_limit)
        maps_each(follow_main_stack, &(Span){0});
    return address_main_stack();
}

bool address_is_ordinary(uintptr_t address) {
    return span_holds(address_own_stack(), address) || span_holds(address_main_stack(), address) ||
           address_segment_at(address) || small_heap_holds(address);
}
