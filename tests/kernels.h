/* The kernels that tests launch through the driver. The stand-in has the same ones in C. */
#pragma once

#include <stdint.h>

/* The argument of add_one_in. */
typedef struct {
    uint64_t tag;
    unsigned *words;
    unsigned count;
} Bundle;

/* What chase follows. */
typedef struct Node {
    struct Node *next;
    uint64_t *value;
} Node;

/* What add_one_to_rows is pointed to. It takes a thread for each column. */
typedef struct {
    unsigned **rows;
    unsigned row_count, width;
} Matrix;

#define WIDE_ARGUMENT_BYTES 512

#define ADD_ONE_BODY                                                                               \
    "  mov.u32 i, %ctaid.x; mov.u32 t, %ntid.x; mov.u32 v, %tid.x; mad.lo.u32 i, i, t, v;\n"       \
    "  setp.ge.u32 past, i, n; @past ret;\n"                                                       \
    "  mad.wide.u32 p, i, 4, p; ld.u32 v, [p]; add.u32 v, v, 1; st.u32 [p], v; ret;\n}\n"

#define KERNELS_PTX                                                                                \
    ".version 7.0\n.target sm_70\n.address_size 64\n"                                              \
    ".visible .entry add_one(.param .u64 words, .param .u32 count) {\n"                            \
    "  .reg .u32 i, t, n, v; .reg .u64 p; .reg .pred past;\n"                                      \
    "  ld.param.u64 p, [words]; ld.param.u32 n, [count];\n" ADD_ONE_BODY                           \
    ".visible .entry add_one_in(.param .align 8 .b8 bundle[24]) {\n"                               \
    "  .reg .u32 i, t, n, v; .reg .u64 p; .reg .pred past;\n"                                      \
    "  ld.param.u64 p, [bundle+8]; ld.param.u32 n, [bundle+16];\n" ADD_ONE_BODY                    \
    ".visible .entry add_one_to_rows(.param .u64 matrix) {\n"                                      \
    "  .reg .u32 i, t, n, v; .reg .u64 p, row; .reg .pred past;\n"                                 \
    "  ld.param.u64 p, [matrix]; ld.u64 row, [p]; ld.u32 n, [p+12];\n"                             \
    "  mov.u32 i, %ctaid.x; mov.u32 t, %ntid.x; mov.u32 v, %tid.x; mad.lo.u32 i, i, t, v;\n"       \
    "  setp.ge.u32 past, i, n; @past ret; ld.u32 n, [p+8];\n"                                      \
    "  again: ld.u64 p, [row]; mad.wide.u32 p, i, 4, p;\n"                                         \
    "  ld.u32 v, [p]; add.u32 v, v, 1; st.u32 [p], v;\n"                                           \
    "  add.u64 row, row, 8; sub.u32 n, n, 1; setp.eq.u32 past, n, 0; @!past bra again; ret;\n}\n"  \
    ".visible .entry chase(.param .u64 first, .param .u64 sum) {\n"                                \
    "  .reg .u64 node, p, v, total; .reg .pred more;\n"                                            \
    "  ld.param.u64 node, [first]; mov.u64 total, 0;\n"                                            \
    "  again: ld.u64 p, [node+8]; ld.u64 v, [p]; add.u64 total, total, v; ld.u64 node, [node];\n"  \
    "  setp.ne.u64 more, node, 0; @more bra again;\n"                                              \
    "  ld.param.u64 p, [sum]; st.u64 [p], total; ret;\n}\n" /* Gives up after five seconds, and    \
                                                               then sets the flag to 2: a test     \
                                                               must not hold a GPU. */             \
    ".visible .entry wait_for(.param .u64 flag) {\n"                                               \
    "  .reg .u64 p, now, end; .reg .u32 v; .reg .pred stop;\n"                                     \
    "  ld.param.u64 p, [flag]; mov.u64 end, %globaltimer; add.u64 end, end, 5000000000;\n"         \
    "  again: ld.volatile.u32 v, [p]; setp.ne.u32 stop, v, 0; @stop ret;\n"                        \
    "  mov.u64 now, %globaltimer; setp.lt.u64 stop, now, end; @stop bra again;\n"                  \
    "  st.volatile.u32 [p], 2; ret;\n}\n"                                                          \
    ".visible .entry ignore(.param .u64 a, .param .u64 b, .param .u64 c) { ret; }\n"               \
    ".visible .entry ignore_wide(.param .align 8 .b8 wide[512]) { ret; }\n"
