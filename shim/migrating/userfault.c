#include "shim/migrating/userfault.h"

#include "shim/base/log.h"
#include "shim/base/next.h"
#include "shim/driver/events.h"

#include <fcntl.h>
#include <linux/userfaultfd.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>

/* Of Linux 5.18 to 6.8, declared here so that older headers can build this. */
#define ADVICE_DONTNEED_LOCKED 24
#define DEVICE_NEW _IO(UFFDIO, 0)
#define FEATURE_MOVE (1 << 16)
#define REQUEST_MOVE _IOWR(UFFDIO, 5, struct uffdio_copy) /* Its argument has the same form. */

static int descriptor = -1;

static int create(ErrorText *why_not) {
    int created = (int)syscall(SYS_userfaultfd, O_CLOEXEC);
    int device = created < 0 ? open("/dev/userfaultfd", O_RDWR | O_CLOEXEC) : -1;
    if (device >= 0) {
        created = ioctl(device, DEVICE_NEW, O_CLOEXEC);
        close(device);
    }
    struct uffdio_api api = {UFFD_API,
                             UFFD_FEATURE_EVENT_REMAP | UFFD_FEATURE_THREAD_ID | FEATURE_MOVE};
    if (created < 0) {
        log_blame(why_not, "this process may not use userfaultfd; access to /dev/userfaultfd, "
                           "sysctl vm.unprivileged_userfaultfd=1 or CAP_SYS_PTRACE would allow it");
    } else if (ioctl(created, UFFDIO_API, &api)) {
        log_blame(why_not, "this kernel's userfaultfd cannot move pages; Linux 6.8 would allow it");
        close(created);
        created = -1;
    }
    return created;
}

bool userfault_available(ErrorText *why_not) {
    int trial = create(why_not);
    if (trial >= 0)
        close(trial);
    return trial >= 0;
}

bool userfault_open(void) {
    if (descriptor < 0)
        descriptor = create(&(ErrorText){""});
    return descriptor >= 0;
}

uintptr_t userfault_next(pid_t *thread) {
    struct uffd_msg message = {0};
    while (message.event != UFFD_EVENT_PAGEFAULT)
        if (TEMP_FAILURE_RETRY(read(descriptor, &message, sizeof message)) != sizeof message)
            log_fatal("the program has closed the descriptor that migrating memory needs; use "
                      "UMSHIM_MEMORY=registered");
    *thread = (pid_t)message.arg.pagefault.feat.ptid;
    return message.arg.pagefault.address;
}

char *userfault_make_trap(size_t bytes) {
    /* Closed at first, or mlockall would have it filled. */
    char *trap = mmap(NULL, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (trap == MAP_FAILED)
        return NULL;
    struct uffdio_register request = {{(uintptr_t)trap, bytes}, UFFDIO_REGISTER_MODE_MISSING};
    if (!syscall(SYS_munlock, trap, bytes) && !next.madvise(trap, bytes, MADV_DONTFORK) &&
        !next.mprotect(trap, bytes, PROT_READ | PROT_WRITE) &&
        !ioctl(descriptor, UFFDIO_REGISTER, &request))
        return trap;
    munmap(trap, bytes);
    return NULL;
}

bool userfault_set_trap(Span span) {
    size_t size = span_size(span);
    char *trap = userfault_make_trap(size);
    if (trap && mremap(trap, size, size, MREMAP_MAYMOVE | MREMAP_FIXED, span.start) != MAP_FAILED)
        return true;
    if (trap)
        munmap(trap, size);
    return false;
}

/* Returns how many bytes were done. If that is not all, errno says why. One request cannot cross
 * mappings, and the program's madvise or mlock may have split the trap at any page. */
static size_t transfer(unsigned long request, uintptr_t to, uintptr_t from, size_t bytes) {
    size_t page = (size_t)getpagesize();
    size_t done = 0;
    for (size_t step = bytes; done < bytes;) {
        struct uffdio_copy part = {to + done, from + done, size_min(step, bytes - done)};
        bool failed = ioctl(descriptor, request, &part) && errno != EAGAIN;
        if (failed && step == page)
            break;
        if (failed)
            step = page;
        else if (part.copy > 0)
            done += (size_t)part.copy;
        else
            sched_yield();
    }
    return done;
}

bool userfault_fill(Span span, const void *contents) {
    return transfer(UFFDIO_COPY, span.start, (uintptr_t)contents, span_size(span)) ==
           span_size(span);
}

bool userfault_take(Span span, char *to) {
    size_t size = span_size(span);
    size_t done = transfer(REQUEST_MOVE, (uintptr_t)to, span.start, size);
    /* Pages cannot move between a mapping that the program has locked and one that it has not. */
    if (done < size && errno == EINVAL && !syscall(SYS_munlock, span.start, size) &&
        !syscall(SYS_munlock, to, size))
        done += transfer(REQUEST_MOVE, (uintptr_t)to + done, span.start + done, size - done);
    if (done < size && done) {
        if (!userfault_fill((Span){span.start, span.start + done}, to))
            log_fatal("cannot give the program its pages back: %s", strerror(errno));
        userfault_empty(span_of(to, done));
    }
    return done == size;
}

void userfault_empty(Span span) {
    next.madvise((void *)span.start, span_size(span), ADVICE_DONTNEED_LOCKED);
}

void userfault_wake(Span span) {
    ioctl(descriptor, UFFDIO_WAKE, &(struct uffdio_range){span.start, span_size(span)});
}

ON_EVENT(forked, (void)) {
    if (descriptor >= 0)
        close(descriptor);
    descriptor = -1;
}
