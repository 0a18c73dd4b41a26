/* Prints the instructions and the stack that one forecast of the built-in model takes. See node_cost.py. */
#include "builtin.h"
#include "calibration.h"
#include "hal.h"
#include "plausible.h"
#include "text.h"

#define UNUSED_STACK 0x5AA55AA5u

extern volatile uint32_t stack_bottom[];

static gc_model model;
static int16_t notches[GC_TRACKED_LEADS] = {37, -21, 55, 90};
static gc_calibration calibration = {notches, GC_TRACKED_LEADS, {0}};
static float previous, readings[GC_MAX_LAGS], medians[GC_MAX_HORIZON], uppers[GC_MAX_HORIZON];

void gc_hal_send(char byte)
{
    *(volatile char *)0x10000000 = byte;
}

static uint32_t instructions_so_far(void)
{
    uint32_t count;
    __asm__ volatile(".option push\n.option arch, +zicsr\ncsrr %0, minstret\n.option pop" : "=r"(count)::"memory");
    return count;
}

int main(void)
{
    volatile uint32_t *top, *word;
    __asm__ volatile("mv %0, sp" : "=r"(top));
    for (word = stack_bottom; word < top; word++)
        *word = UNUSED_STACK;

    if (gc_model_open(&model, gc_builtin_model, gc_builtin_model_bytes) != GC_OK)
        return 1;
    for (unsigned lag = 0; lag < GC_MAX_LAGS; lag++)
        readings[lag] = model.header->centre + model.header->half_range * ((float)(lag * 7 % 12) / 6.1f - 0.9f);
    const gc_time monday_morning = {1772440200, 0, GC_DATE};
    const gc_past past = {readings, monday_morning, model.recent ? model.recent->usual_days : NULL};
    const float newest = readings[model.header->lags - 1];

    uint32_t before = instructions_so_far();
    const bool plausible = gc_is_plausible(&model, newest, &previous);
    gc_status status = gc_forecast_quantiles(&model, &past, gc_workspace, gc_workspace_length, medians, uppers);
    if (model.recent)
        gc_calibrate(&calibration, model.header, newest, medians, uppers);
    uint32_t instructions = instructions_so_far() - before;
    if (!plausible || status != GC_OK)
        return 1;

    for (word = stack_bottom; *word == UNUSED_STACK; word++) {
    }
    gc_put_count(instructions);
    gc_put(" ");
    gc_put_count((uint32_t)(top - word) * 4 + sizeof model + (model.recent ? sizeof calibration + sizeof notches : 0));
    gc_put("\n");
    return 0;
}
