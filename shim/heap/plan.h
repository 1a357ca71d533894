/* Which memory the GPUs at hand allow. The library and umrun --doctor both decide by this. */
#pragma once

#include "cuda/devices.h"
#include "cuda/memory.h"

typedef struct {
    int driver_version; /* 12040 is CUDA 12.4 */
    int device_count;
    Abilities abilities;
    MemoryKind kind;
    MemoryKind host_kind; /* for when managed memory is at its limit */
} Plan;

typedef struct {
    char text[320];
} Obstacle;

/* Loads the driver and starts CUDA, but makes no context. */
bool plan_make(Plan *plan, Obstacle *obstacle);

/* Where the shim's context belongs. */
CUdevice plan_device(const Plan *plan);

/* The most bytes that may be page-locked. */
size_t plan_pin_limit(void);

/* The most bytes that may be kept idle. */
size_t plan_retain(void);
