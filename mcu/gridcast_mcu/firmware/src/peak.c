#include "peak.h"

#include <float.h>

/* Step 0 is the first that is forecast. Beyond what is known, the nearest value stands in. */
static float power_at(const gc_window *window, const gc_header *header, const float *forecasts, int32_t step)
{
    const int32_t oldest = -(int32_t)window->count;
    if (step >= 0)
        return forecasts[step < header->horizon ? step : header->horizon - 1];
    return window->readings[GC_MAX_LAGS + (step > oldest ? step : oldest)];
}

/* Times are in seconds from the end of the newest reading. */
static float mean_power(const gc_window *window, const gc_header *header, const float *forecasts, int32_t start,
                        int32_t end)
{
    const int32_t length = (int32_t)header->step_seconds;
    double energy = 0.0; /* in floats, a steady load that equals the cap could round to above it */
    for (int32_t step = start / length - 1; step * length < end; step++) {
        const int32_t from = step * length > start ? step * length : start;
        const int32_t to = (step + 1) * length < end ? (step + 1) * length : end;
        if (to > from)
            energy += (double)power_at(window, header, forecasts, step) * (to - from);
    }
    return (float)(energy / (end - start));
}

gc_peak gc_find_peak(const gc_window *window, const gc_header *header, const float *forecasts, gc_cap cap,
                     uint32_t elapsed)
{
    const uint32_t step = header->step_seconds;
    const int32_t interval = (int32_t)(cap.interval_seconds > step ? cap.interval_seconds : step);
    /* With no time, an interval might start at any step, so each such one is tried. */
    int32_t start = (int32_t)step - interval, stride = (int32_t)step;
    if (window->newest.known && interval > stride) {
        const uint32_t end_of_newest = (window->newest.second + step + step / 2) / step * step;
        start = -(int32_t)(end_of_newest % cap.interval_seconds);
        stride = interval;
    }

    gc_peak peak = {-FLT_MAX, 0};
    for (; start < (int32_t)(header->horizon * step) && peak.demand <= cap.kw; start += stride) {
        if (start + interval <= (int32_t)elapsed)
            continue;
        const float demand = mean_power(window, header, forecasts, start, start + interval);
        if (demand > peak.demand) {
            peak.demand = demand;
            peak.starts_in = start > (int32_t)elapsed ? (uint32_t)start - elapsed : 0;
        }
    }
    return peak;
}
