/* All that the firmware asks of the hardware. A port defines these, calls gc_node_start once, and then
 * calls gc_node_tick and gc_node_receive, all from one thread. */
#ifndef GC_HAL_H
#define GC_HAL_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

void gc_hal_send(char byte);

/* There are two slots of flash, 0 and 1, of this size each. With 0, the node takes no updates. */
size_t gc_hal_slot_bytes(void);

/* A slot's content, mapped into memory at a fixed, 4-byte aligned address. */
const uint8_t *gc_hal_slot(unsigned slot);

bool gc_hal_erase(unsigned slot);

/* Each word is written at most once after an erase. `offset` is in bytes, and a multiple of 4. */
bool gc_hal_write(unsigned slot, size_t offset, const uint32_t *words, size_t count);

/* The output pin, which is high while a peak is likely. */
void gc_hal_warn(bool high);

/* Two small records, 0 and 1, outlast a reset. Each is whole words, aligned, and at most 2 KB. The node
 * checks what it gets back, so a record that was never saved may be left as it is. */
bool gc_hal_save(unsigned record, const void *content, size_t bytes);
void gc_hal_restore(unsigned record, void *content, size_t bytes);

void gc_node_start(void);

/* Each byte from the UART. */
void gc_node_receive(char byte);

/* About once a second or more often: the time and the meter's pulses since the start. Both may wrap. */
void gc_node_tick(uint32_t milliseconds, uint32_t pulses);

#ifdef __cplusplus
}
#endif

#endif
