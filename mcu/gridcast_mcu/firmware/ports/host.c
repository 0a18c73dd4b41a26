/* The node as a POSIX program. The UART is standard input and output, and the flash is a file. */
#define _POSIX_C_SOURCE 200809L

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "hal.h"

#define SLOT_BYTES (256u * 1024)

static uint8_t *flash;

void gc_hal_send(char byte)
{
    putchar(byte);
    if (byte == '\n')
        fflush(stdout);
}

size_t gc_hal_slot_bytes(void)
{
    return SLOT_BYTES;
}

const uint8_t *gc_hal_slot(unsigned slot)
{
    return flash + slot * SLOT_BYTES;
}

bool gc_hal_erase(unsigned slot)
{
    memset(flash + slot * SLOT_BYTES, 0xFF, SLOT_BYTES);
    return true;
}

bool gc_hal_write(unsigned slot, size_t offset, const uint32_t *words, size_t count)
{
    /* As in NOR flash, writing can only clear bits. */
    for (size_t i = 0; i < 4 * count; i++)
        flash[slot * SLOT_BYTES + offset + i] &= ((const uint8_t *)words)[i];
    return true;
}

int main(int argc, char **argv)
{
    if (argc != 2) {
        fprintf(stderr, "usage: %s FLASH_FILE\n", argv[0]);
        return 2;
    }
    int file = open(argv[1], O_RDWR | O_CREAT, 0666);
    off_t bytes = lseek(file, 0, SEEK_END);
    if (bytes > 0 && bytes != 2 * SLOT_BYTES) {
        fprintf(stderr, "%s is not a node's flash file. Name a new file.\n", argv[1]);
        return 2;
    }
    if (file < 0 || ftruncate(file, 2 * SLOT_BYTES) != 0 ||
        (flash = mmap(NULL, 2 * SLOT_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0)) == MAP_FAILED) {
        fprintf(stderr, "%s cannot be opened as a flash file.\n", argv[1]);
        return 2;
    }
    gc_node_start();
    for (int byte; (byte = getchar()) != EOF;)
        gc_node_receive((char)byte);
    return 0;
}
