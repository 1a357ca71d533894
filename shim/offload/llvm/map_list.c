#include "shim/offload/llvm/map_list.h"

#include "shim/base/log.h"
#include "shim/base/next.h"

static MapEntry entry_at(const MapList *list, size_t index) {
    return (MapEntry){list->bases[index], list->begins[index], list->sizes[index],
                      list->types[index]};
}

static bool has_mapper(const MapList *list, size_t index) {
    return list->mappers && list->mappers[index];
}

static bool is_data(const MapEntry *entry) {
    return !(entry->type & (TARGET_VALUE | TARGET_PRIVATE));
}

/* Whether it uses a device copy, and makes none. */
static bool needs_copy(const Construct *construct, const MapEntry *entry) {
    return entry->type & TARGET_PRESENT ||
           (!entry->size && construct_enters(construct) &&
            (construct->kind == CONSTRUCT_COMPUTE || entry->type & TARGET_RETURN));
}

static bool maps(const Construct *base, Span span) {
    const LlvmConstruct *construct = (const LlvmConstruct *)base;
    for (size_t i = 0; i < construct->count; i++) {
        MapEntry entry = entry_at(&construct->given, i);
        /* A mapping stands for its base too. */
        uintptr_t first = (uintptr_t)(entry.type & TARGET_ATTACH ? entry.begin : entry.base);
        Span reach = {size_min(first, (uintptr_t)entry.begin), (uintptr_t)entry.begin + entry.size};
        if (is_data(&entry) && !needs_copy(base, &entry) &&
            (has_mapper(&construct->given, i) || share_meets(reach, span)))
            return true;
    }
    return false;
}

static void become_value(MapEntry *entry) {
    if (entry->type & TARGET_ATTACH && entry->type & (TARGET_PARAMETER | TARGET_RETURN))
        entry->base = *(void **)entry->base;
    entry->type = TARGET_VALUE | (entry->type & TARGET_PARAMETER);
}

/* The host's pointer is right in its holder's device copy too. */
static void become_pointer(MapEntry *entry) {
    *entry = (MapEntry){entry->base, entry->base, sizeof(void *),
                        TARGET_TO | TARGET_ALWAYS | (entry->type & TARGET_MEMBER)};
}

static bool is_in_place(const Construct *construct, const MapEntry *entry) {
    return is_data(entry) && (share_covers((uintptr_t)entry->begin) ||
                              (needs_copy(construct, entry) &&
                               share_in_place(construct, span_of(entry->begin, entry->size))));
}

/* Returns whether it changed the entry. `holder_in_place` is about the pointer, if it has one. */
static bool rewrite(Construct *construct, MapEntry *entry, bool holder_in_place) {
    bool attaches = entry->type & TARGET_ATTACH;
    if (is_in_place(construct, entry)) {
        if (entry->type & TARGET_RETURN && share_covers((uintptr_t)entry->begin))
            share_hand_out((uintptr_t)entry->begin);
        share_data(construct,
                   &(SharedData){span_of(entry->begin, entry->size), entry->type & TARGET_TO,
                                 entry->type & TARGET_FROM, entry->type & TARGET_DELETE});
        bool copied = attaches && !holder_in_place && construct_enters(construct) &&
                      !(entry->type & (TARGET_PARAMETER | TARGET_RETURN));
        (copied ? become_pointer : become_value)(entry);
        return true;
    }
    if (!attaches || !holder_in_place || !share_covers((uintptr_t)entry->base))
        return false;
    /* A device address cannot be stored there, where the host would find it. */
    if (is_data(entry) && entry->size && construct_enters(construct))
        share_warn(SHARE_STATIC_TARGET);
    become_value(entry);
    return true;
}

static bool is_holder_in_place(const LlvmConstruct *construct, const MapEntry *entry) {
    size_t parent = (entry->type >> 48) - 1;
    if (!(entry->type & TARGET_ATTACH))
        return false;
    if (share_covers((uintptr_t)entry->base))
        return true;
    return parent < construct->count && construct->kept.types[parent] & TARGET_VALUE;
}

static void copy_list(LlvmConstruct *construct) {
    size_t bytes = construct->count * sizeof(void *);
    char *room = construct->storage = next.malloc(4 * bytes);
    if (!room)
        log_fatal("out of memory for a construct's clauses"); /* So would libomptarget be. */
    construct->kept.bases = memcpy(room, construct->given.bases, bytes);
    construct->kept.begins = memcpy(room + bytes, construct->given.begins, bytes);
    construct->kept.sizes = memcpy(room + 2 * bytes, construct->given.sizes, bytes);
    construct->kept.types = memcpy(room + 3 * bytes, construct->given.types, bytes);
}

void map_list_prepare(LlvmConstruct *construct) {
    construct->base.maps = maps;
    for (size_t i = 0; i < construct->count; i++) {
        MapEntry entry = entry_at(&construct->given, i);
        if (!rewrite(&construct->base, &entry, is_holder_in_place(construct, &entry))) {
            if (!(entry.type & TARGET_VALUE) && entry.size >= sizeof(void *))
                share_pass_contents(&construct->base, span_of(entry.begin, entry.size),
                                    entry.type & TARGET_TO);
            continue;
        }
        if (!construct->storage)
            copy_list(construct);
        construct->kept.bases[i] = entry.base;
        construct->kept.begins[i] = entry.begin;
        construct->kept.sizes[i] = entry.size;
        construct->kept.types[i] = entry.type;
    }
}

void map_list_rewrite_added(LlvmConstruct *construct, MapEntry *entry) {
    if (share_is_on())
        rewrite(&construct->base, entry, is_holder_in_place(construct, entry));
}

void map_list_finish(LlvmConstruct *construct) {
    for (size_t i = 0; construct->storage && i < construct->count; i++)
        if (construct->given.types[i] & TARGET_RETURN)
            construct->given.bases[i] = construct->kept.bases[i];
    next.free(construct->storage);
}
