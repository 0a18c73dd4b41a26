/* The two slots as ESP32 flash partitions (partitions.csv), for the ESP-IDF and Arduino ports.
 * Written for ESP-IDF 5.1. NOT built with Espressif's tools, and NOT run on hardware. */
#include "hal.h"

#ifdef ESP_PLATFORM
#include "esp_partition.h"

static const esp_partition_t *partitions[2];
static const void *contents[2];

static bool map_slot(unsigned slot)
{
    esp_partition_mmap_handle_t handle;
    if (contents[slot])
        return true;
    partitions[slot] = esp_partition_find_first(ESP_PARTITION_TYPE_DATA, ESP_PARTITION_SUBTYPE_ANY,
                                                slot ? "model1" : "model0");
    return partitions[slot] && esp_partition_mmap(partitions[slot], 0, partitions[slot]->size,
                                                  ESP_PARTITION_MMAP_DATA, &contents[slot], &handle) == ESP_OK;
}

size_t gc_hal_slot_bytes(void)
{
    if (!map_slot(0) || !map_slot(1))
        return 0;
    return partitions[0]->size < partitions[1]->size ? partitions[0]->size : partitions[1]->size;
}

const uint8_t *gc_hal_slot(unsigned slot)
{
    return contents[slot];
}

bool gc_hal_erase(unsigned slot)
{
    return esp_partition_erase_range(partitions[slot], 0, partitions[slot]->size) == ESP_OK;
}

bool gc_hal_write(unsigned slot, size_t offset, const uint32_t *words, size_t count)
{
    return esp_partition_write(partitions[slot], offset, words, 4 * count) == ESP_OK;
}
#endif
