#include "shim/process/start_rule.h"

#include "shim/base/options.h"
#include "shim/process/dma.h"
#include "shim/process/libraries.h"

#include <stdio.h>

static bool find_gpu_use(const Image *image, StartRule *rule) {
    static const char *const registrars[] = {"GOMP_offload_register_ver", "GOMP_offload_register",
                                             "__tgt_register_lib", NULL};
    /* A rare import that spares other programs the search through their data. */
    static const char *const static_runtime[] = {"dlvsym", NULL};
    const char *library = NULL;
    for (size_t i = 0; (library = image_needed(image, i)); i++)
        if (library_is(library, LIBRARY_SHOWS_GPU_USE))
            break;

    if (library)
        snprintf(rule->reason, sizeof rule->reason, "the program links %.100s", library);
    else if (image_section(image, ".nv_fatbin"))
        snprintf(rule->reason, sizeof rule->reason, "the program holds GPU code");
    else if (image_imports(image, registrars))
        snprintf(rule->reason, sizeof rule->reason, "the program holds an offload image");
    else if (image_imports(image, static_runtime) && image_mentions(image, "cudaErrorStubLibrary"))
        snprintf(rule->reason, sizeof rule->reason, "the program holds the CUDA runtime");
    else
        return false;
    return true;
}

/* cuInit breaks CUDA in forked children, and freezes the variables below. The static CUDA runtime
 * imports setenv, so that import alone is no sign. */
static bool find_objection(const Image *image, const char *who, StartRule *rule) {
    static const char *const forks[] = {"fork", "daemon", "forkpty", "_Fork", NULL};
    static const char *const setters[] = {"setenv", "putenv", "unsetenv", NULL};
    static const char *const frozen[] = {
        "CUDA_VISIBLE_DEVICES", "CUDA_DEVICE_", "CUDA_MPS_",   "CUDA_MODULE_LOADING",
        "CUDA_LAUNCH_BLOCKING", "CUDA_CACHE_",  "CUDA_FORCE_", NULL};
    const char *fork_call = image_imports(image, forks);
    if (fork_call) {
        snprintf(rule->reason, sizeof rule->reason, "%.100s calls %s", who, fork_call);
        return true;
    }
    if (!image_imports(image, setters))
        return false;
    for (const char *const *variable = frozen; *variable; variable++)
        if (image_mentions(image, *variable)) {
            snprintf(rule->reason, sizeof rule->reason, "%.100s may set %s%s", who, *variable,
                     (*variable)[strlen(*variable) - 1] == '_' ? "*" : "");
            return true;
        }
    return false;
}

/* Runtimes import fork and setenv for their own ends. Any other library may act for the program. */
static bool find_objection_in_libraries(const Image *image, const char *(*locate)(const char *),
                                        StartRule *rule) {
    const char *library = NULL;
    bool found = false;
    for (size_t i = 0; !found && (library = image_needed(image, i)); i++) {
        const char *path = library_is(library, LIBRARY_KNOWN) ? NULL : locate(library);
        Image own;
        if (path && image_open(&own, path)) {
            found = find_objection(&own, library, rule);
            image_close(&own);
        }
    }
    return found;
}

static void find_memory_use(const Image *image, StartRule *rule) {
    static const char *const registrars[] = {"cudaHostRegister", "cuMemHostRegister",
                                             "cuMemHostRegister_v2", NULL};
    static const char *const fixed_buffers[] = {"io_uring_register_buffers",
                                                "io_uring_register_buffers_tags",
                                                "io_uring_register_buffers_update_tag", NULL};
    rule->registers_memory = image_imports(image, registrars);
    if (image_imports(image, fixed_buffers))
        rule->pins_memory = "gives io_uring fixed buffers";
    else if (dma_has_camera() && image_mentions(image, "/dev/video"))
        rule->pins_memory = "may capture video";
}

StartRule start_rule_of(const char *path, const char *(*locate)(const char *library)) {
    StartRule rule = {.reason = "the program shows no GPU use"};
    Image image;
    if (image_open(&image, path)) {
        rule.uses_gpu = find_gpu_use(&image, &rule);
        rule.starts_early = rule.uses_gpu && !find_objection(&image, "the program", &rule) &&
                            !find_objection_in_libraries(&image, locate, &rule);
        if (rule.uses_gpu)
            find_memory_use(&image, &rule);
        image_close(&image);
    }
    if (option(OPTION_START) != START_AUTO) {
        rule.starts_early = option(OPTION_START) == START_EAGER;
        snprintf(rule.reason, sizeof rule.reason, "UMSHIM_START is %s",
                 rule.starts_early ? "eager" : "lazy");
    }
    return rule;
}
