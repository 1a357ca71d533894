/* Entries that ask a C function where to go, and jump there with the stack and the arguments as
 * they came. glibc finds the caller of dlsym and dlopen by the return address, and from that the
 * scope of RTLD_NEXT and RTLD_DEFAULT, the run path and $ORIGIN. swapcontext may return twice. */

#if defined(__x86_64__)

.macro entry name
    .globl \name
    .type \name, @function
\name:
    .cfi_startproc
    endbr64
    push %rdi
    .cfi_adjust_cfa_offset 8
    push %rsi
    .cfi_adjust_cfa_offset 8
    push %rdx
    .cfi_adjust_cfa_offset 8
    mov 24(%rsp), %rdx
    call route_\name
    pop %rdx
    .cfi_adjust_cfa_offset -8
    pop %rsi
    .cfi_adjust_cfa_offset -8
    pop %rdi
    .cfi_adjust_cfa_offset -8
    jmp *%rax
    .cfi_endproc
    .size \name, . - \name
.endm

#elif defined(__aarch64__)

.macro entry name
    .globl \name
    .type \name, %function
\name:
    .cfi_startproc
    hint 34 /* bti c */
    stp x29, x30, [sp, -32]!
    .cfi_def_cfa_offset 32
    .cfi_offset 29, -32
    .cfi_offset 30, -24
    stp x0, x1, [sp, 16]
    mov x2, x30
    bl route_\name
    mov x16, x0
    ldp x0, x1, [sp, 16]
    ldp x29, x30, [sp], 32
    .cfi_def_cfa_offset 0
    .cfi_restore 29
    .cfi_restore 30
    br x16
    .cfi_endproc
    .size \name, . - \name
.endm

#else
#error "umshim runs on x86-64 and aarch64"
#endif

    .text
    entry dlsym
    entry dlopen
    entry swapcontext

    .section .note.GNU-stack, "", %progbits
