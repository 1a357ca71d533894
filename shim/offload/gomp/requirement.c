#include "shim/offload/gomp/requirement.h"

#include "shim/base/log.h"
#include "shim/base/maps.h"
#include "shim/base/options.h"
#include "shim/hostmem/address.h"
#include "shim/hostmem/small_heap.h"
#include "shim/offload/gomp/clause.h"
#include "shim/offload/unified.h"
#include "shim/process/objects.h"
#include "shim/process/start_rule.h"

#define LIBRARY_VERSION(version) ((version) >> 16)
#define REQUIRES_SHARED_MEMORY (0x20 | 0x400) /* unified_shared_memory and self_maps */

enum { VARIABLES_BEGIN = 2, VARIABLES_END };

/* How an nvptx image begins, from GCC 13. */
typedef struct {
    uintptr_t requirements;
    const struct {
        const char *text;
        size_t size;
    } * modules;
    unsigned module_count;
} OffloadImage;

static const char *_Atomic objection;

/* The runtime's own modules have no kernels. */
static bool calls_through_pointers(const OffloadImage *image) {
    for (size_t i = 0; i < image->module_count; i++)
        if (strstr(image->modules[i].text, ".entry ") &&
            strstr(image->modules[i].text, ".callprototype"))
            return true;
    return false;
}

static const char *find_objection_in_file(const char *path) {
    static const char *const mappers[] = {"mmap", "mmap64", "shmat", "dlopen", NULL};
    static const char *const openacc[] = {"GOACC_parallel_keyed", NULL};
    Image file;
    if (!image_open(&file, *path ? path : THIS_PROGRAM))
        return NULL;
    const char *found = NULL;
    if (image_imports(&file, mappers))
        found = "it maps memory of its own";
    else if (image_imports(&file, openacc))
        found = "it also uses OpenACC";
    else if (image_section(&file, ".tbss") || image_section(&file, ".tdata"))
        found = "it has thread-local variables";
    image_close(&file);
    return found;
}

static const char *find_objection(void *const *host_table, const OffloadImage *image) {
    Object object;
    if (option(OPTION_REACH) == REACH_OFF)
        return "UMSHIM_REACH is off";
    if (option(OPTION_THRESHOLD) && !small_heap_is_glibcs())
        return "its allocator is not glibc's; UMSHIM_THRESHOLD=0 would allow it";
    if (!objects_find(image, &object) || !objects_is_permanent(&object))
        return "they are in a library that was opened with dlopen";
    if (host_table[VARIABLES_BEGIN] != host_table[VARIABLES_END])
        return "its declare target variables would have second copies there";
    if (calls_through_pointers(image))
        return "they call virtual functions or function pointers";
    const char *found = find_objection_in_file(object.path);
    return found || !*object.path ? found : find_objection_in_file("");
}

static void say_why_not(const char *why) {
    LOG_ONCE(LOG_WARN,
             "the program requires unified shared memory, and its regions are not brought to the "
             "GPU: %s",
             why);
}

/* All images must state the same requirements, so the first one decides. */
void requirement_take_over(unsigned version, void *const *host_table, void *data) {
    OffloadImage *image = data;
    if (LIBRARY_VERSION(version) < 2 || !(image->requirements & REQUIRES_SHARED_MEMORY) ||
        (objection && !unified_runtime))
        return;
    const char *found = find_objection(host_table, image);
    uintptr_t rest = image->requirements & ~(uintptr_t)REQUIRES_SHARED_MEMORY;
    if (!found || unified_runtime) {
        if (maps_overwrite(&image->requirements, &rest, sizeof rest))
            unified_begin(&gomp_runtime);
        else
            found = "its image cannot be changed";
    }
    if (found) {
        objection = found;
        say_why_not(found);
    }
}

bool requirement_allows_gpu(const Clauses *clauses) {
    const char *why_not = objection ? objection : unified_obstacle();
    for (size_t i = 0; !why_not && i < clauses->count; i++) {
        Clause clause = clause_at(clauses, i);
        AddressSpace space = address_space();
        bool in_place = clause.role != ROLE_PRIVATE ||
                        (clause.kind == MAP_VALUE && span_holds(space.mappings, clause.span.start));
        if ((in_place && !unified_reaches(clause.span.start)) || !unified_reaches(clause.target))
            why_not = "one names memory that kernels cannot reach";
    }
    if (why_not)
        say_why_not(why_not);
    return !why_not;
}
