/* Takes managed memory from the driver, and gives it back. Both are in kinds/operations.h. */
#pragma once

#include "cuda/abi.h"
#include "shim/blocks/block.h"

CUresult supply_take(BlockMemory *memory);
CUresult supply_release(const BlockMemory *memory);
