/* Pointer queries answer as they would without the shim. Otherwise MPI would take a malloc buffer
 * for GPU memory, and PyTorch would take it for pinned and skip its own staging. */
#pragma once

#include "shim/gpu/registrations.h"

typedef enum {
    GUISE_ITSELF,     /* the driver's answer stands */
    GUISE_PAGEABLE,   /* the shim has made it known to the driver, but the program has not */
    GUISE_REGISTERED, /* and the program has registered it */
} Guise;

Guise queries_guise(uintptr_t address, Registration *registration);

/* An address that the driver does not know, to ask about instead. */
CUdeviceptr queries_pageable_address(void);

/* Corrects an attribute that the driver gave for a stand-in address, or for the shim's block. */
void queries_correct(Guise guise, const Registration *registration, uintptr_t address,
                     int attribute, void *value);
