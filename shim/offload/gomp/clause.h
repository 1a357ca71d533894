/* One entry of a clause list, decoded. */
#pragma once

#include "shim/offload/gomp/library.h"

typedef enum {
    ROLE_PRIVATE,    /* not a mapping: a value, or a private copy */
    ROLE_DATA,       /* a range of memory */
    ROLE_STRUCT,     /* announces members that are mapped on their own */
    ROLE_DESCRIPTOR, /* memory that holds the pointer that follows */
    ROLE_POINTER,    /* a variable or descriptor field, to be given the device address */
    ROLE_ATTACH,     /* the same for a member, with a count */
    ROLE_DETACH,
    ROLE_UNKNOWN, /* from a later GCC */
} Role;

typedef struct {
    Role role;
    unsigned kind; /* without the alignment and the flags */
    bool forced;
    bool must_be_present;
    Span span;        /* of a pointer: the pointer itself */
    uintptr_t target; /* of a pointer: where its section starts, or 0 */
} Clause;

uintptr_t clause_load_pointer(uintptr_t address);

Clause clause_at(const Clauses *clauses, size_t index);

static inline bool clause_is_pointer(const Clause *clause) {
    return clause->role >= ROLE_POINTER && clause->role <= ROLE_DETACH;
}

bool clause_copies_to(const Clause *clause);
bool clause_copies_from(const Clause *clause);

/* A pointer that is passed by value, as one with no data clause is; or 0. */
uintptr_t clause_passed_pointer(const Clause *clause);
