/* The host version of the region runs in a child process in which the program's data is closed.
 * On each fault the parent supplies what a GPU would find there, and afterwards it takes back what
 * changed. Libraries stand for the device's runtime, and may use their own data. */
#include "tests/standin/regions.h"

#include "shim/base/image.h"
#include "shim/base/maps.h"
#include "tests/standin/kernels.h"
#include "tests/standin/memory.h"

#include <dlfcn.h>
#include <link.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#define UNIT (64 * KIB)
#define WINDOW_BYTES (32 * GIB)

/* The pages that the child has been given. Their contents are in the window, which both map. */
typedef struct Supply {
    Span pages;
    char *in_window; /* null if the GPU cannot reach them */
    Span known;      /* the part that is the region's */
    char *view, *before;
    struct Supply *next;
} Supply;

typedef struct {
    Work *work;
    Span objects[256]; /* the executable first */
    size_t object_count;
    uintptr_t bias;
    char *window;
    size_t window_used;
    Supply *supplies;
    int sockets[2];
    void (*limits[2])(int threads); /* Only one thread may fault. */
    Span closed[4096];
    size_t closed_count;
} Run;

static Image program;
static Run *child_run;

static int note_object(struct dl_phdr_info *info, size_t size, void *data) {
    (void)size;
    Run *run = data;
    Span span = {UINTPTR_MAX, 0};
    for (const Elf64_Phdr *each = info->dlpi_phdr; each < info->dlpi_phdr + info->dlpi_phnum;
         each++)
        if (each->p_type == PT_LOAD)
            span = (Span){size_min(span.start, info->dlpi_addr + each->p_vaddr),
                          size_max(span.end, info->dlpi_addr + each->p_vaddr + each->p_memsz)};
    if (!run->object_count)
        run->bias = info->dlpi_addr;
    run->objects[run->object_count++] = memory_pages(span);
    return run->object_count == COUNT_OF(run->objects);
}

/* Each region is also compiled for the host. GCC's main$_omp_fn$0 is main._omp_fn.0 there. */
static void *host_version(const Run *run) {
    char name[128];
    snprintf(name, sizeof name, "%s", run->work->kernel->name);
    for (char *at = name; (at = strchr(at, '$'));)
        *at = '.';
    const Elf64_Shdr *table = image_section(&program, ".symtab");
    const Elf64_Sym *symbols = (const void *)(program.bytes + table->sh_offset);
    const char *names = program.bytes + program.sections[table->sh_link].sh_offset;
    for (size_t i = 0; i < table->sh_size / sizeof *symbols; i++)
        if (!strcmp(names + symbols[i].st_name, name))
            return (void *)(run->bias + symbols[i].st_value);
    misuse("the program has no host version of %s", name);
}

static uintptr_t faulting_code(const ucontext_t *context) {
#ifdef __x86_64__
    return (uintptr_t)context->uc_mcontext.gregs[REG_RIP];
#else
    return context->uc_mcontext.pc;
#endif
}

static void on_fault(int signal, siginfo_t *info, void *context) {
    (void)signal;
    Supply supply = {0};
    size_t page = (size_t)getpagesize();
    if (write(child_run->sockets[1], &info->si_addr, sizeof info->si_addr) < 0 ||
        read(child_run->sockets[1], &supply, sizeof supply) < 0)
        _exit(EXIT_FAILURE);
    if (supply.in_window)
        mremap(supply.in_window, 0, span_size(supply.pages), MREMAP_MAYMOVE | MREMAP_FIXED,
               supply.pages.start);
    else if (span_holds(child_run->objects[0], faulting_code(context)) ||
             syscall(SYS_mprotect, align_down((uintptr_t)info->si_addr, page), page,
                     PROT_READ | PROT_WRITE))
        _exit(EXIT_FAILURE);
}

static bool note_closed(const Mapping *mapping, void *data) {
    Run *run = data;
    Span span = {mapping->start, mapping->end};
    bool stays_open = !(mapping->protection & PROT_WRITE) || span_holds(span, (uintptr_t)run) ||
                      span_holds(span, (uintptr_t)run->window);
    for (size_t i = 0; i < run->object_count; i++)
        if (span_holds(run->objects[i], span.start))
            span.start = run->objects[i].end;
    for (size_t i = 0; i < run->object_count; i++)
        if (span_holds(span, run->objects[i].start))
            span.end = run->objects[i].start;
    if (!stays_open && span.start < span.end)
        run->closed[run->closed_count++] = span;
    return run->closed_count < COUNT_OF(run->closed) - 1;
}

static _Noreturn void run_as_gpu(Run *run, void (*function)(void *, ...)) {
    void *words[REGION_WORDS];
    size_t skipped = starts_with(run->work->kernel->name, REGION_OF_LLVM) ? sizeof *words : 0;
    memcpy(words, run->work->arguments + skipped, sizeof words);
    for (size_t i = 0; i < COUNT_OF(run->limits); i++)
        if (run->limits[i])
            run->limits[i](1);
    child_run = run;
    close(run->sockets[0]);
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    sigaction(SIGSEGV, &(struct sigaction){.sa_sigaction = on_fault, .sa_flags = SA_SIGINFO}, NULL);

    /* Static data too, but for what shares a page with the table that calls go through. */
    uintptr_t data = run->bias + image_section(&program, ".data")->sh_addr;
    run->closed[run->closed_count++] =
        (Span){align_up(data, (size_t)getpagesize()), run->objects[0].end};
    maps_each(note_closed, run);
    for (size_t i = 0; i < run->closed_count; i++)
        syscall(SYS_mprotect, run->closed[i].start, span_size(run->closed[i]), PROT_NONE);
    function(words[0], words[1], words[2], words[3], words[4], words[5], words[6], words[7],
             words[8], words[9], words[10], words[11]);
    _exit(EXIT_SUCCESS);
}

static Supply *supply_at(Run *run, uintptr_t address) {
    const Region *region = memory_find(address);
    Span unit = {align_down(address, UNIT), align_down(address, UNIT) + UNIT};
    Span known =
        region ? span_common(unit, region->span) : memory_pages((Span){address, address + 1});
    View view = memory_view_for_kernel(known, run->work->stream->context->device);
    Supply *supply = calloc(1, sizeof *supply);
    supply->next = run->supplies;
    run->supplies = supply;
    if (!view.bytes)
        return supply;
    /* A registration covers whole pages. */
    supply->pages = memory_pages(known);
    supply->known = region && region->type == REGISTERED ? supply->pages : known;
    supply->view = view.bytes - (known.start - supply->known.start);
    supply->in_window = run->window + run->window_used;
    run->window_used += span_size(supply->pages);
    size_t size = span_size(supply->known);
    supply->before = memcpy(malloc(size), supply->view, size);
    memcpy(supply->in_window + (supply->known.start - supply->pages.start), supply->before, size);
    return supply;
}

static void take_back(Run *run) {
    for (Supply *each = NULL; (each = run->supplies); free(each)) {
        size_t size = span_size(each->known);
        const char *after = each->in_window + (each->known.start - each->pages.start);
        if (size && memcmp(after, each->before, size) != 0)
            kernels_merge(each->view, after, each->before, size);
        free(each->before);
        run->supplies = each->next;
    }
}

static void run_in_child(void *work) {
    Run run = {work};
    dl_iterate_phdr(note_object, &run);
    void *function = host_version(&run);
    run.limits[0] = dlsym(RTLD_DEFAULT, "omp_set_num_threads");
    run.limits[1] = dlsym(RTLD_DEFAULT, "omp_set_teams_thread_limit");
    run.window = mmap(NULL, WINDOW_BYTES, PROT_READ | PROT_WRITE,
                      MAP_SHARED | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (run.window == MAP_FAILED ||
        socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, run.sockets))
        misuse("cannot run a region");
    /* No fork handler runs, and the program gets no SIGCHLD. */
    pid_t child = (pid_t)syscall(SYS_clone, 0, 0, 0, 0, 0);
    if (!child)
        run_as_gpu(&run, function);
    close(run.sockets[1]);

    uintptr_t address = 0;
    while (TEMP_FAILURE_RETRY(read(run.sockets[0], &address, sizeof address)) > 0) {
        lock();
        const Supply *supply = supply_at(&run, address);
        unlock();
        send(run.sockets[0], supply, sizeof *supply, MSG_NOSIGNAL);
    }
    int status = -1;
    TEMP_FAILURE_RETRY(waitpid(child, &status, (int)__WCLONE));
    lock();
    take_back(&run);
    if (status && !sticky_error)
        sticky_error = CUDA_ERROR_ILLEGAL_ADDRESS;
    unlock();
    close(run.sockets[0]);
    munmap(run.window, WINDOW_BYTES);
}

bool regions_run(Work *work) {
    if (!program.bytes && !image_open(&program, "/proc/self/exe"))
        misuse("cannot read the program");
    if (!sticky_error)
        run_on_driver_thread(run_in_child, work);
    return true;
}
