/* The node on QEMU's RISC-V "virt" board, limited to rv32imc: the ESP32-C3's instruction set, though not
 * its peripherals. The UART is a 16550, and the slots and records are four sectors of the second CFI flash
 * chip. The board has no pins, so the node catches up with its clock only when a byte comes. */
#include "hal.h"

#define UART ((volatile uint8_t *)0x10000000)
#define UART_INTERRUPTS 1
#define UART_FIFO 2
#define UART_LINE 3
#define UART_STATUS 5
#define UART_HAS_BYTE 0x01
#define UART_HAS_ROOM 0x20

#define UART_IRQ 10
#define PLIC_PRIORITY ((volatile uint32_t *)0x0C000000)
#define PLIC_ENABLE (*(volatile uint32_t *)0x0C002000)
#define PLIC_CLAIM (*(volatile uint32_t *)0x0C200004)

#define TIMER (*(volatile uint64_t *)0x0200BFF8)
#define TIMER_TICKS_IN_MS 10000

#define FIRST_RECORD 2
#define FLASH 0x22000000u
#define SECTOR_BYTES (256u * 1024)
#define FLASH_ERASE 0x00200020u
#define FLASH_CONFIRM 0x00D000D0u
#define FLASH_PROGRAM 0x00400040u
#define FLASH_READ 0x00FF00FFu
#define FLASH_READY 0x80u
#define FLASH_ERRORS 0x3Au

void gc_hal_send(char byte)
{
    while (!(UART[UART_STATUS] & UART_HAS_ROOM)) {
    }
    UART[0] = (uint8_t)byte;
}

size_t gc_hal_slot_bytes(void)
{
    return SECTOR_BYTES;
}

const uint8_t *gc_hal_slot(unsigned slot)
{
    return (const uint8_t *)(FLASH + slot * SECTOR_BYTES);
}

static bool flash_command(volatile uint32_t *address, uint32_t command, uint32_t argument)
{
    *address = command;
    *address = argument;
    while (!(*address & FLASH_READY)) {
    }
    return !(*address & FLASH_ERRORS);
}

bool gc_hal_erase(unsigned slot)
{
    volatile uint32_t *sector = (volatile uint32_t *)(FLASH + slot * SECTOR_BYTES);
    bool erased = flash_command(sector, FLASH_ERASE, FLASH_CONFIRM);
    *sector = FLASH_READ;
    return erased;
}

bool gc_hal_write(unsigned slot, size_t offset, const uint32_t *words, size_t count)
{
    volatile uint32_t *target = (volatile uint32_t *)(FLASH + slot * SECTOR_BYTES + offset);
    bool written = true;
    for (size_t i = 0; written && i < count; i++)
        written = flash_command(target + i, FLASH_PROGRAM, words[i]);
    *target = FLASH_READ;
    return written;
}

bool gc_hal_save(unsigned record, const void *content, size_t bytes)
{
    return gc_hal_erase(FIRST_RECORD + record) && gc_hal_write(FIRST_RECORD + record, 0, content, bytes / 4);
}

void gc_hal_restore(unsigned record, void *content, size_t bytes)
{
    while (bytes--)
        ((uint8_t *)content)[bytes] = gc_hal_slot(FIRST_RECORD + record)[bytes];
}

void gc_hal_warn(bool high)
{
    (void)high;
}

/* The UART's interrupt only wakes the processor, so that an idle node does not spin. */
static char receive(void)
{
    while (!(UART[UART_STATUS] & UART_HAS_BYTE)) {
        __asm__ volatile("wfi");
        PLIC_CLAIM = PLIC_CLAIM;
    }
    return (char)UART[0];
}

static void start_uart(void)
{
    UART[UART_LINE] = 0x83; /* opens the divisor, which sets how long a part-filled FIFO waits */
    UART[0] = 1;
    UART[UART_LINE] = 0x03;
    UART[UART_FIFO] = 0xC1; /* without it, QEMU's UART is many times slower */
    (void)UART[0];          /* QEMU looks for more input only after a read */
    UART[UART_INTERRUPTS] = 1;
}

int main(void)
{
    PLIC_PRIORITY[UART_IRQ] = 1;
    PLIC_ENABLE = 1u << UART_IRQ;
    start_uart();
    gc_node_start();
    for (;;) {
        const char byte = receive();
        gc_node_tick((uint32_t)(TIMER / TIMER_TICKS_IN_MS), 0);
        gc_node_receive(byte);
    }
}
