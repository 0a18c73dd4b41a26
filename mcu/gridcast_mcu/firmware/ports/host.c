/* The node as a POSIX program. The UART is standard input and output, the flash is a file, and the
 * warning's pin is reported on standard error.
 *
 * For trying the node out, a line "~ SECONDS PULSES" lets that much time pass at once, with that many of a
 * meter's pulses spread over it. It gets no reply. */
#define _POSIX_C_SOURCE 200809L

#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#include "hal.h"

#define SLOT_BYTES (256u * 1024)
#define RECORD_BYTES 2048u
#define FLASH_BYTES (2 * SLOT_BYTES + 2 * RECORD_BYTES)

static uint8_t *flash;
static uint32_t clock_offset_ms, pulses;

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

void gc_hal_warn(bool high)
{
    static bool was_high;
    if (high != was_high)
        fprintf(stderr, "pin %s\n", high ? "high" : "low");
    was_high = high;
}

bool gc_hal_save(unsigned record, const void *content, size_t bytes)
{
    memcpy(flash + 2 * SLOT_BYTES + record * RECORD_BYTES, content, bytes);
    return true;
}

void gc_hal_restore(unsigned record, void *content, size_t bytes)
{
    memcpy(content, flash + 2 * SLOT_BYTES + record * RECORD_BYTES, bytes);
}

static uint32_t milliseconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint32_t)(now.tv_sec * 1000 + now.tv_nsec / 1000000) + clock_offset_ms;
}

static void skip_ahead(void)
{
    char line[32];
    unsigned seconds, count = 0;
    if (!fgets(line, sizeof line, stdin) || sscanf(line, "%7u %9u", &seconds, &count) < 1)
        return;
    const uint32_t before = pulses;
    for (uint64_t second = 1; second <= seconds; second++) {
        clock_offset_ms += 1000;
        pulses = before + (uint32_t)(count * second / seconds);
        gc_node_tick(milliseconds(), pulses);
    }
}

int main(int argc, char **argv)
{
    if (argc != 2) {
        fprintf(stderr, "usage: %s FLASH_FILE\n", argv[0]);
        return 2;
    }
    int file = open(argv[1], O_RDWR | O_CREAT, 0666);
    off_t bytes = lseek(file, 0, SEEK_END);
    if (bytes > 0 && bytes != FLASH_BYTES && bytes != 2 * SLOT_BYTES) {
        fprintf(stderr, "%s is not a node's flash file. Name a new file.\n", argv[1]);
        return 2;
    }
    if (file < 0 || ftruncate(file, FLASH_BYTES) != 0 ||
        (flash = mmap(NULL, FLASH_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0)) == MAP_FAILED) {
        fprintf(stderr, "%s cannot be opened as a flash file.\n", argv[1]);
        return 2;
    }
    clock_offset_ms -= milliseconds();
    setvbuf(stdin, NULL, _IONBF, 0); /* or poll would not see what stdio has read ahead */
    gc_node_start();
    for (bool new_line = true;;) {
        struct pollfd uart = {STDIN_FILENO, POLLIN, 0};
        const bool idle = new_line && poll(&uart, 1, 500) < 1;
        gc_node_tick(milliseconds(), pulses);
        if (idle)
            continue;
        const int byte = getchar();
        if (byte == EOF)
            return 0;
        if (new_line && byte == '~') {
            skip_ahead();
        } else {
            gc_node_receive((char)byte);
            new_line = byte == '\n' || byte == '\r';
        }
    }
}
