#include "shim/offload/gomp/clause.h"

static Role role_of(unsigned kind) {
    switch (kind) {
    case MAP_ALLOC ... MAP_TOFROM:
    case MAP_PRESENT:
    case MAP_DELETE:
    case MAP_IF_PRESENT:
    case MAP_USE_DEVICE ... MAP_ALWAYS_TOFROM:
    case MAP_RELEASE:
    case MAP_DELETE_ZERO_LENGTH:
        return ROLE_DATA;
    case MAP_DEVICEPTR:
    case MAP_FIRSTPRIVATE:
    case MAP_VALUE:
        return ROLE_PRIVATE;
    case MAP_STRUCT:
    case MAP_UNORDERED_STRUCT:
        return ROLE_STRUCT;
    case MAP_DESCRIPTOR:
        return ROLE_DESCRIPTOR;
    case MAP_POINTER:
    case MAP_ALWAYS_POINTER:
    case MAP_POINTER_TO_ZERO_LENGTH:
        return ROLE_POINTER;
    case MAP_ATTACH:
    case MAP_ATTACH_ZERO_LENGTH:
        return ROLE_ATTACH;
    case MAP_DETACH:
        return ROLE_DETACH;
    default:
        return ROLE_UNKNOWN;
    }
}

uintptr_t clause_load_pointer(uintptr_t address) {
    uintptr_t value = 0;
    memcpy(&value, (const void *)address, sizeof value);
    return value;
}

Clause clause_at(const Clauses *clauses, size_t index) {
    Clause clause = {.kind = clauses->kinds[index] & 0xffU};
    unsigned unforced = clause.kind & ~(unsigned)MAP_FORCE;
    unsigned flag = clause.kind & ~(unsigned)MAP_TOFROM;
    clause.must_be_present = clause.kind == MAP_PRESENT || flag == MAP_ALWAYS_PRESENT;
    if (flag == MAP_IMPLICIT) {
        clause.kind &= MAP_TOFROM;
    } else if (flag == MAP_ALWAYS_PRESENT) {
        clause.kind = MAP_ALWAYS_TO - MAP_TO + (clause.kind & MAP_TOFROM);
    } else if (unforced <= MAP_TOFROM || unforced == MAP_DETACH) {
        clause.forced = unforced != clause.kind;
        clause.kind = unforced;
    }
    uintptr_t address = (uintptr_t)clauses->addresses[index];
    size_t size = clauses->sizes[index];
    clause.role = address ? role_of(clause.kind) : ROLE_PRIVATE;
    if (clause_is_pointer(&clause)) {
        clause.target = clause_load_pointer(address) ? clause_load_pointer(address) + size : 0;
        size = sizeof(void *);
    }
    clause.span = (Span){address, address + (clause.role == ROLE_STRUCT ? 0 : size)};
    return clause;
}

static bool is_copying(const Clause *clause) {
    return clause->kind <= MAP_TOFROM ||
           (clause->kind >= MAP_ALWAYS_TO && clause->kind <= MAP_ALWAYS_TOFROM);
}

bool clause_copies_to(const Clause *clause) {
    return is_copying(clause) && clause->kind & MAP_TO;
}

bool clause_copies_from(const Clause *clause) {
    return is_copying(clause) && clause->kind & MAP_FROM;
}

uintptr_t clause_passed_pointer(const Clause *clause) {
    if (clause->kind == MAP_VALUE)
        return clause->span.start;
    bool is_word = clause->span.start && span_size(clause->span) == sizeof(void *);
    return is_word && (clause_copies_to(clause) || clause->kind == MAP_DEVICEPTR ||
                       clause->kind == MAP_FIRSTPRIVATE)
               ? clause_load_pointer(clause->span.start)
               : 0;
}
