/* A kernel that does what cuStreamWriteValue and cuStreamWaitValue do. */
#pragma once

/* Its third argument: one of the waits of abi.h, or this; and whether the value has 64 bits. */
#define STREAM_VALUE_WRITE 4
#define STREAM_VALUE_WIDE 8

#define STREAM_VALUE_KERNEL "umshim_stream_value"

/* A narrow value is compared in the upper half of a word, so that it wraps around as it should. */
#define STREAM_VALUE_PTX                                                                           \
    ".version 6.0\n.target sm_60\n.address_size 64\n"                                              \
    ".visible .entry " STREAM_VALUE_KERNEL                                                         \
    "(.param .u64 at, .param .u64 value, .param .u64 how) {\n"                                     \
    "  .reg .u64 p, v, h, seen, t, ones; .reg .pred wide, is, met;\n"                              \
    "  ld.param.u64 p, [at]; ld.param.u64 v, [value]; ld.param.u64 h, [how];\n"                    \
    "  and.b64 t, h, 8; setp.ne.u64 wide, t, 0; and.b64 h, h, 7;\n"                                \
    "  setp.ne.u64 is, h, 4; @is bra waiting;\n"                                                   \
    "  membar.sys; @wide st.volatile.u64 [p], v; @!wide st.volatile.u32 [p], v; ret;\n"            \
    "  waiting: mov.u64 ones, -1; @!wide shl.b64 v, v, 32; @!wide shl.b64 ones, ones, 32;\n"       \
    "  again: @wide ld.volatile.u64 seen, [p]; @!wide ld.volatile.u32 seen, [p];\n"                \
    "  @!wide shl.b64 seen, seen, 32;\n"                                                           \
    "  sub.u64 t, seen, v; setp.ge.s64 met, t, 0;\n"                                               \
    "  setp.eq.u64 is, h, 1; @is setp.eq.u64 met, seen, v;\n"                                      \
    "  and.b64 t, seen, v; setp.eq.u64 is, h, 2; @is setp.ne.u64 met, t, 0;\n"                     \
    "  or.b64 t, seen, v; setp.eq.u64 is, h, 3; @is setp.ne.u64 met, t, ones;\n"                   \
    "  @!met bra again; membar.sys; ret;\n}\n"
