/* All that the firmware asks of the hardware. A port defines these, calls gc_node_start once, and then
 * hands each byte from the UART to gc_node_receive. */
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

void gc_node_start(void);
void gc_node_receive(char byte);

#ifdef __cplusplus
}
#endif

#endif
