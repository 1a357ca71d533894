#include "shim/cli/doctor.h"

#include "cuda/driver.h"
#include "shim/base/options.h"
#include "shim/base/system.h"
#include "shim/base/units.h"
#include "shim/cli/environment.h"
#include "shim/cli/flags.h"
#include "shim/cli/self_test.h"
#include "shim/cli/target.h"
#include "shim/driver/session.h"
#include "shim/kinds/budget.h"
#include "shim/kinds/choice.h"
#include "shim/kinds/operations.h"
#include "shim/process/objects.h"

#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#define INDENT "           "

static const char *yes_no(bool answer) {
    return answer ? "yes" : "no";
}

static SizeText limit_text(size_t bytes) {
    return bytes == SIZE_MAX ? (SizeText){"unlimited"} : units_format(bytes);
}

static void describe_driver(const Gpus *gpus) {
    Object driver = {.path = DRIVER_LIBRARY};
    objects_find(cu.init, &driver);
    printf("Driver     CUDA %d.%d, %s\n", gpus->driver_version / 1000,
           gpus->driver_version % 1000 / 10, driver.path);
    if (!cu.function_parameter)
        puts(INDENT
             "before 12.4 kernel arguments cannot be read: launches get no automatic\n" INDENT
             "prefetch, and need --reach all for small, static or stack data");
    if (!cu.context_record)
        puts(INDENT "before 12.5 a free that gives memory back waits for the GPU");
}

static void describe_device(CUdevice device) {
    char name[128] = "unknown";
    size_t bytes = 0;
    Abilities can;
    cu.device_name(name, sizeof name, device);
    cu.device_memory(&bytes, device);
    printf("GPU %-7d%s, %s\n", device, name, units_format(bytes).text);
    if (devices_describe(device, &can))
        return;
    const char *mechanism = can.host_page_tables ? "yes (ATS)" : "yes (HMM)";
    printf(INDENT "managed memory: %s; concurrent access: %s; registered memory at its host "
                  "address: %s\n" INDENT "plain malloc works in kernels: %s\n",
           yes_no(can.managed), yes_no(can.concurrent), yes_no(can.same_pointer),
           can.pageable ? mechanism : "no");
}

static void describe_moving_kinds(const Gpus *gpus) {
    for (MemoryKind kind = 0; kind < MEMORY_KINDS; kind++) {
        ErrorText why_not;
        if (kind == chosen.kind || !kind_is(kind, MOVES))
            continue;
        if (operations_of(kind)->available(gpus, true, &why_not))
            printf(INDENT "%s memory can be had too, with --memory\n", kind_infos[kind].name);
        else
            printf(INDENT "%s memory cannot be had: %s\n", kind_infos[kind].name, why_not.text);
    }
}

static bool describe_gpus(void) {
    Gpus gpus = {0};
    ErrorText obstacle;
    bool usable = gpus_start(&gpus, &obstacle) && choice_make(&gpus, &obstacle);
    if (gpus.driver_version)
        describe_driver(&gpus);
    for (CUdevice device = 0; device < gpus.count; device++)
        describe_device(device);
    if (!usable) {
        printf("Memory     none that a GPU can use: %s\n", obstacle.text);
        return false;
    }
    if (option(OPTION_MEMORY) == WANT_OFF) {
        puts("Memory     none: UMSHIM_MEMORY is off");
        return false;
    }
    printf("Memory     large allocations will be %s memory\n", kind_infos[chosen.kind].name);
    if (*chosen.obstacle.text)
        printf(INDENT "the shim will not move them: %s\n", chosen.obstacle.text);
    else if (chosen.has_rdma && chosen.automatic)
        printf(INDENT "there is an RDMA device, so a program that loads MPI, UCX, NCCL or the "
                      "verbs library\n" INDENT "gets %s memory instead, as does an interpreter\n",
               kind_infos[chosen.host_kind].name);
    else if (chosen.has_rdma && kind_is(chosen.kind, MOVES))
        puts(INDENT
             "there is an RDMA device, which may be refused such memory, or send stale data");
    if (chosen.automatic && kind_is(chosen.kind, DEMAND_PAGED))
        printf(INDENT "%s will be %s memory\n",
               session.start_rule.registers_memory
                   ? "but the program registers memory itself, so until a kernel is given one they"
                   : "arrays like those that have only been copied",
               kind_infos[chosen.host_kind].name);
    describe_moving_kinds(&gpus);
    if (gpus.can.pageable && !gpus.can.host_page_tables)
        puts(INDENT "kernels reach malloc memory here without the shim; it still adds automatic "
                    "prefetch,\n" INDENT "cheap data clauses, and reuse of large blocks");
    return true;
}

static void describe_limits(void) {
    struct rlimit locked = {0};
    getrlimit(RLIMIT_MEMLOCK, &locked);
    printf("Limits     usable memory %s; control group %s; locked memory (ulimit -l) %s\n" INDENT
           "the shim locks at most %s, and keeps at most %s idle\n",
           units_format(system_usable_memory()).text, limit_text(system_cgroup_limit()).text,
           limit_text(locked.rlim_cur).text, limit_text(budget_pin_limit()).text,
           limit_text(budget_retain()).text);
}

static void describe_settings(void) {
    int column = printf("Settings  ");
    for (Option which = 0; which < OPTION_COUNT; which++) {
        const char *text = option_text(which);
        if (!*text)
            continue;
        if ((size_t)column + strlen(option_infos[which].name) + strlen(text) > 88)
            column = printf("\n%10s", "");
        column += printf(" %s=%s", option_infos[which].name, text);
    }
    putchar('\n');
}

static bool describe_program(const char *name) {
    char path[PATH_MAX];
    if (!target_find(name, path)) {
        printf("Program    %s: %s\n", name, strerror(errno));
        return false;
    }
    const char *obstacle = target_obstacle(path);
    if (!obstacle && values_names_match(option_text(OPTION_EXCLUDE), path))
        obstacle = "is named in UMSHIM_EXCLUDE";
    if (obstacle) {
        printf("Program    %s cannot be shimmed: it %s\n", path, obstacle);
        return false;
    }
    if (image_class(path) == ELFCLASSNONE) {
        printf("Program    %s is a script: its interpreter, and each program that it starts, is "
               "shimmed\n",
               path);
        return true;
    }
    StartRule rule = session.start_rule;
    printf("Program    %s can be shimmed\n" INDENT "CUDA starts %s, because %s\n", path,
           rule.starts_early ? "at its first large allocation" : "only if it calls cuInit itself",
           rule.reason);
    if (target_uses_nvidia_openacc())
        puts(
            INDENT
            "it uses NVIDIA's OpenACC runtime, which has not been run with the shim, and "
            "keeps\n" INDENT
            "its clauses; set NVCOMPILER_ACC_CUDA_NOCOPY=1, or it stages copies in its own buffer");
    return true;
}

/* In a process of its own, so that a crash is a finding too. */
static bool self_test(void) {
    char self[PATH_MAX];
    char *arguments[] = {self, SELF_TEST_FLAG, NULL};
    pid_t child = 0;
    int status = 0;
    fflush(stdout);
    unsetenv(OPTION_PREFIX "EXCLUDE");
    /* It is not the program that the choice was made for. */
    if (!choice_leaves_alone())
        setenv(OPTION_PREFIX "MEMORY", kind_infos[chosen.kind].name, 1);
    if (!realpath(THIS_PROGRAM, self) || !environment_prepare() ||
        posix_spawn(&child, self, NULL, NULL, arguments, environ) ||
        waitpid(child, &status, 0) < 0) {
        puts(SELF_TEST_LABEL "FAILED: it could not be started");
        return false;
    }
    if (WIFSIGNALED(status))
        printf(SELF_TEST_LABEL "FAILED: %s\n", strsignal(WTERMSIG(status)));
    return status == 0;
}

int doctor_run(const char *program) {
    puts("umshim     " UMSHIM_VERSION);
    char path[PATH_MAX];
    session.start_rule = program && target_find(program, path) && !target_obstacle(path)
                             ? target_judge(path)
                             : (StartRule){.uses_gpu = true};
    bool gpus_ready = describe_gpus();
    describe_limits();
    describe_settings();
    bool program_ready = !program || describe_program(program);
    return gpus_ready && self_test() && program_ready ? EXIT_SUCCESS : EXIT_FAILURE;
}
