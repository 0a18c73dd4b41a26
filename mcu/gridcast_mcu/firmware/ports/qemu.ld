/* QEMU's "virt" board has RAM at 0x80000000. */
ENTRY(_start)

PHDRS {
    code PT_LOAD FLAGS(5);
    data PT_LOAD FLAGS(6);
}

SECTIONS {
    . = 0x80000000;
    .text : { KEEP(*(.text.start)) *(.text*) } :code
    .rodata : { *(.rodata* .srodata*) } :code

    /* A page apart: QEMU slows down greatly when a page holds both code and changing data. */
    . = ALIGN(4096);
    .data : { *(.data* .sdata*) } :data
    .bss : { *(.sbss* .bss* COMMON) } :data
    .stack (NOLOAD) : ALIGN(16) {
        stack_bottom = .;
        . += 2048;
        stack_top = .;
    } :data

    /DISCARD/ : { *(.eh_frame*) }
}
