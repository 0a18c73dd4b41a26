/* Start-up on QEMU's "virt" board. The loader has already placed the data and cleared the rest. */
    .option arch, +zicsr
    .section .text.start
    .globl _start
_start:
    la sp, stack_top
    la t0, power_off
    csrw mtvec, t0
    li t0, 0x800 /* let external interrupts end a wfi; they stay masked, and never trap */
    csrw mie, t0
    call main

/* Reached when main returns, and on any trap, such as an instruction outside rv32imc. */
    .balign 4
power_off:
    li t0, 0x100000
    li t1, 0x5555
    sw t1, 0(t0)
    j power_off
