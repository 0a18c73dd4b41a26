/* For the ESP-IDF and Arduino ports: the records in NVS, the warning's pin and the meter's.
 * Written for ESP-IDF 5.1. NOT built with Espressif's tools, and NOT run on hardware. */
#include "hal.h"

#ifdef ESP_PLATFORM
#include "driver/gpio.h"
#include "esp_timer.h"
#include "nvs_flash.h"

#include "esp_board.h"

/* Neither is a strapping pin on the ESP32-C3. */
#define WARNING_PIN GPIO_NUM_4
#define METER_PIN GPIO_NUM_5
/* An S0 pulse lasts 30 ms or more, and so does the pause after it. */
#define SHORTEST_PULSE_US 10000

static const char *const record_names[] = {"settings", "learnt"};
static nvs_handle_t records;
static volatile uint32_t pulses;

void gc_hal_warn(bool high)
{
    gpio_set_level(WARNING_PIN, high);
}

bool gc_hal_save(unsigned record, const void *content, size_t bytes)
{
    return nvs_set_blob(records, record_names[record], content, bytes) == ESP_OK && nvs_commit(records) == ESP_OK;
}

void gc_hal_restore(unsigned record, void *content, size_t bytes)
{
    nvs_get_blob(records, record_names[record], content, &bytes);
}

/* A pulse counts as it ends, if the line was low for long enough. A bouncing contact's others are short. */
static void on_edge(void *unused)
{
    static int64_t fell_at;
    (void)unused;
    if (!gpio_get_level(METER_PIN)) {
        fell_at = esp_timer_get_time();
    } else if (fell_at) {
        pulses += esp_timer_get_time() - fell_at >= SHORTEST_PULSE_US;
        fell_at = 0;
    }
}

void gc_esp_start(void)
{
    gpio_set_direction(WARNING_PIN, GPIO_MODE_OUTPUT);
    gpio_reset_pin(METER_PIN); /* which turns its pull-up on */
    gpio_set_direction(METER_PIN, GPIO_MODE_INPUT);
    gpio_set_intr_type(METER_PIN, GPIO_INTR_ANYEDGE);
    gpio_install_isr_service(0);
    gpio_isr_handler_add(METER_PIN, on_edge, NULL);
    if (nvs_flash_init() != ESP_OK && nvs_flash_erase() == ESP_OK)
        nvs_flash_init();
    nvs_open("gridcast", NVS_READWRITE, &records);
    gc_node_start();
}

void gc_esp_tick(void)
{
    gc_node_tick((uint32_t)(esp_timer_get_time() / 1000), pulses);
}
#endif
