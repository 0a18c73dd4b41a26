/* What the ESP-IDF and Arduino ports share. They add only the UART. */
#ifndef GC_ESP_BOARD_H
#define GC_ESP_BOARD_H

#ifdef __cplusplus
extern "C" {
#endif

void gc_esp_start(void);
void gc_esp_tick(void);

#ifdef __cplusplus
}
#endif

#endif
