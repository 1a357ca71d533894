/* Remembers the host addresses in each executable graph, to ready them when it is launched. */
#pragma once

#include "shim/launch/launch.h"

/* Bracket the making of an executable, so that only that has its host nodes wrapped. */
void graphs_wrap_callbacks(CUgraph graph);
void graphs_unwrap_callbacks(CUgraph graph);

/* `executable` has been made from `graph`, or updated to match it. */
void graphs_learn(CUgraphExec executable, CUgraph graph);

/* One of its nodes has been given new arguments, or a new child graph. */
void graphs_learn_node(CUgraphExec executable, CUgraphNode node,
                       const CUDA_KERNEL_NODE_PARAMS *launch);
void graphs_learn_child(CUgraphExec executable, CUgraphNode node, CUgraph child);

/* A node has been added to a graph. Before CUDA 13.2 only this tells a conditional one's bodies. */
void graphs_note_node(CUgraphNode node, const CUgraphNodeParams *parameters);

void graphs_forget(CUgraphExec executable);

void graphs_launch(Launch *launch, CUgraphExec executable);
