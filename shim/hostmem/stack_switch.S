/* stack_switch(data, run, top) returns run(data), called on the stack that ends at `top`.
 * swapcontext would add three system calls to a launch. */

    .text
    .globl stack_switch
    .hidden stack_switch
    .type stack_switch, %function
stack_switch:
    .cfi_startproc
#ifdef __x86_64__
    endbr64
    push %rbp
    .cfi_def_cfa_offset 16
    .cfi_offset %rbp, -16
    mov %rsp, %rbp
    .cfi_def_cfa_register %rbp
    mov %rdx, %rsp
    call *%rsi
    leave
    .cfi_def_cfa %rsp, 8
#else
    hint 34 /* bti c */
    stp x29, x30, [sp, -16]!
    .cfi_def_cfa_offset 16
    .cfi_offset 29, -16
    .cfi_offset 30, -8
    mov x29, sp
    .cfi_def_cfa_register 29
    mov sp, x2
    blr x1
    mov sp, x29
    ldp x29, x30, [sp], 16
    .cfi_def_cfa 31, 0
    .cfi_restore 29
    .cfi_restore 30
#endif
    ret
    .cfi_endproc
    .size stack_switch, . - stack_switch

    .section .note.GNU-stack, "", %progbits
