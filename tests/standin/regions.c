/* The host version of the region runs in a child process in which the program's data is closed.
 * On each fault the parent supplies what a GPU would find there, and afterwards it takes back what
 * changed. Libraries stand for the device's runtime, and may use their own data. The OpenMP
 * runtime's is in the program's heap, so what changes while its code runs is not taken back. */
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

/* What the child sends in place of a fault's address. */
#define ENTERING_RUNTIME UINTPTR_MAX
#define LEAVING_RUNTIME (UINTPTR_MAX - 1)

/* The pages that the child has been given. Their contents are in the window, which both map. */
typedef struct Supply {
    Span pages;
    char *in_window;     /* null if the GPU cannot reach them */
    Span known;          /* the part that is the region's */
    char *view, *before; /* the second follows the contents, in the window */
    bool registered;
    struct Supply *next;
} Supply;

typedef struct {
    Work *work;
    Span objects[256]; /* the executable first */
    size_t object_count;
    uintptr_t bias;
    Span program_code, runtime_code;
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
    Span code = {0};
    for (const Elf64_Phdr *each = info->dlpi_phdr; each < info->dlpi_phdr + info->dlpi_phnum;
         each++) {
        Span segment = span_of((void *)(info->dlpi_addr + each->p_vaddr), each->p_memsz);
        if (each->p_type == PT_LOAD)
            span = (Span){size_min(span.start, segment.start), size_max(span.end, segment.end)};
        if (each->p_type == PT_LOAD && each->p_flags & PF_X)
            code = memory_pages(segment);
    }
    if (!run->object_count) {
        run->bias = info->dlpi_addr;
        run->program_code = code;
    }
    if (strstr(info->dlpi_name, "/libgomp.") || strstr(info->dlpi_name, "/libomp."))
        run->runtime_code = code;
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

static bool protect(Span pages, int protection) {
    return !syscall(SYS_mprotect, pages.start, span_size(pages), protection);
}

static Supply ask_parent(uintptr_t address) {
    Supply supply = {0};
    if (write(child_run->sockets[1], &address, sizeof address) < 0 ||
        read(child_run->sockets[1], &supply, sizeof supply) < 0)
        _exit(EXIT_FAILURE);
    return supply;
}

/* Ordinary memory is as it was when the child began, or the runtime's malloc would be lost. */
static bool fetch(uintptr_t address) {
    Supply supply = ask_parent(address);
    size_t size = span_size(supply.pages);
    if (!supply.in_window)
        return false;
    if (supply.registered && protect(supply.pages, PROT_READ))
        memcpy(supply.before, memcpy(supply.in_window, (void *)supply.pages.start, size), size);
    syscall(SYS_mremap, supply.in_window, 0, size, MREMAP_MAYMOVE | MREMAP_FIXED,
            supply.pages.start);
    return true;
}

/* Only one of the two can run at a time, so each passage between them faults. */
static void let_run(bool runtime) {
    protect(child_run->program_code, runtime ? PROT_READ : PROT_READ | PROT_EXEC);
    protect(child_run->runtime_code, runtime ? PROT_READ | PROT_EXEC : PROT_READ);
    ask_parent(runtime ? ENTERING_RUNTIME : LEAVING_RUNTIME);
}

static void on_fault(int signal, siginfo_t *info, void *context) {
    (void)signal;
    uintptr_t address = (uintptr_t)info->si_addr;
    if (span_holds(child_run->runtime_code, address) ||
        span_holds(child_run->program_code, address))
        let_run(span_holds(child_run->runtime_code, address));
    else if (!fetch(address) &&
             (span_holds(child_run->objects[0], faulting_code(context)) ||
              !protect(memory_pages((Span){address, address + 1}), PROT_READ | PROT_WRITE)))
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
        protect(run->closed[i], PROT_NONE);
    fetch(data);
    let_run(false);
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
    supply->registered = region && region->type == REGISTERED;
    supply->known = supply->registered ? supply->pages : known;
    supply->view = view.bytes - (known.start - supply->known.start);
    supply->in_window = run->window + run->window_used;
    run->window_used += 2 * span_size(supply->pages);
    size_t size = span_size(supply->known);
    supply->before = memcpy(supply->in_window + span_size(supply->pages), supply->view, size);
    memcpy(supply->in_window + (supply->known.start - supply->pages.start), supply->before, size);
    return supply;
}

static void take_back(Supply *supply, bool is_programs) {
    size_t size = span_size(supply->known);
    const char *after = supply->in_window + (supply->known.start - supply->pages.start);
    if (!size || memcmp(after, supply->before, size) == 0)
        return;
    if (is_programs)
        kernels_merge(supply->view, after, supply->before, size);
    memcpy(supply->before, after, size);
}

static Supply answer(Run *run, uintptr_t address) {
    if (address < LEAVING_RUNTIME)
        return *supply_at(run, address);
    for (Supply *each = run->supplies; each; each = each->next)
        if (each->registered)
            take_back(each, address == ENTERING_RUNTIME);
    return (Supply){0};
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
        Supply supply = answer(&run, address);
        unlock();
        send(run.sockets[0], &supply, sizeof supply, MSG_NOSIGNAL);
    }
    int status = -1;
    TEMP_FAILURE_RETRY(waitpid(child, &status, (int)__WCLONE));
    lock();
    for (Supply *each = NULL; (each = run.supplies); free(each)) {
        take_back(each, true);
        run.supplies = each->next;
    }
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
