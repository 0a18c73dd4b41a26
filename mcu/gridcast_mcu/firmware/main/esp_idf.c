/* The ESP-IDF 5.1 port, on UART 0. NOT built with Espressif's tools, and NOT run on hardware. */
#include "driver/uart.h"
#include "freertos/FreeRTOS.h"

#include "esp_board.h"
#include "hal.h"

void gc_hal_send(char byte)
{
    uart_write_bytes(UART_NUM_0, &byte, 1);
}

void app_main(void)
{
    ESP_ERROR_CHECK(uart_driver_install(UART_NUM_0, 1024, 0, 0, NULL, 0));
    ESP_ERROR_CHECK(uart_set_baudrate(UART_NUM_0, 115200));
    gc_esp_start();
    for (;;) {
        char byte;
        gc_esp_tick();
        if (uart_read_bytes(UART_NUM_0, &byte, 1, pdMS_TO_TICKS(100)) == 1)
            gc_node_receive(byte);
    }
}
