/* The pager's part in moving a piece: its data, and what the CPU finds at its address. Each is an
 * errand whose subject is the piece. The GPU is idle, and has the device handle at that address. */
#pragma once

#include "shim/migrating/extent.h"

/* Sets the trap, and queues the upload to `move.to`. On failure the piece is still at home. */
CUresult cpu_side_leave(Errand *errand);

/* Waits for the copies. It has no subject. */
CUresult cpu_side_finish(Errand *errand);

/* For a piece whose upload then failed. */
CUresult cpu_side_turn_back(Errand *errand);

/* Downloads the piece, and shows it to the CPU. On failure it is still away. */
CUresult cpu_side_return(Errand *errand);

/* `move.span` is going away. It has no subject. */
CUresult cpu_side_forget(Errand *errand);
