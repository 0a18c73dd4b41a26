#include "window.h"

void gc_window_clear(gc_window *window)
{
    window->count = window->gap = 0;
    window->timed = false;
}

void gc_window_add(gc_window *window, const gc_header *header, const float *reading)
{
    float *newest = &window->readings[GC_MAX_LAGS - 1];
    window->second_of_day = (window->second_of_day + header->step_seconds) % GC_DAY_SECONDS;
    if (!reading && (!window->count || window->gap >= header->max_gap)) {
        window->count = 0;
        return;
    }
    for (float *place = window->readings; place != newest; place++)
        place[0] = place[1];
    if (reading)
        *newest = *reading;
    window->gap = reading ? 0 : window->gap + 1;
    if (window->count < GC_MAX_LAGS)
        window->count++;
}

bool gc_window_expect(gc_window *window, const gc_header *header, uint32_t second_of_day,
                      int32_t offset_seconds)
{
    const uint32_t step = header->step_seconds;
    if (window->timed) {
        /* Taken in UTC, so that a clock change is no gap. Three days keep the sum above zero. */
        uint32_t elapsed = second_of_day - window->second_of_day + 3 * GC_DAY_SECONDS -
                           (uint32_t)(offset_seconds - window->offset_seconds);
        uint32_t steps = (elapsed + step / 2) % GC_DAY_SECONDS / step;
        if (steps == 0)
            return false;
        while (--steps && window->count)
            gc_window_add(window, header, NULL);
    }
    window->timed = true;
    window->second_of_day = (second_of_day + GC_DAY_SECONDS - step) % GC_DAY_SECONDS;
    window->offset_seconds = offset_seconds;
    return true;
}
