#include "window.h"

#include "plausible.h"

void gc_window_clear(gc_window *window)
{
    window->count = window->gap = window->ignored = 0;
    window->previous = 0.0f;
    window->newest.known = GC_NO_TIME;
}

void gc_window_add(gc_window *window, const gc_model *model, const float *reading)
{
    const gc_header *header = model->header;
    float *newest = &window->readings[GC_MAX_LAGS - 1];
    if (reading && !gc_is_plausible(model, *reading, &window->previous)) {
        window->ignored++;
        reading = NULL;
    }
    if (model->recent && window->count >= header->lags) {
        gc_time oldest = window->newest;
        oldest.second -= (header->lags - 1u) * header->step_seconds;
        gc_learn(model, oldest, window->readings[GC_MAX_LAGS - header->lags], window->usual_days);
    }
    window->newest.second += header->step_seconds;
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

int32_t gc_seconds_between(gc_time earlier, gc_time later)
{
    const uint32_t clock_change = 60u * (uint32_t)(later.offset_minutes - earlier.offset_minutes);
    return (int32_t)(later.second - earlier.second - clock_change);
}

bool gc_window_expect(gc_window *window, const gc_model *model, gc_time start)
{
    const uint32_t step = model->header->step_seconds;
    const gc_time newest = window->newest;
    if (newest.known) {
        /* Half a step is added, so that a stamp may be a little early. */
        const gc_time middle = {start.second + step / 2, start.offset_minutes, start.known};
        int32_t elapsed = gc_seconds_between(newest, middle);
        if (newest.known != GC_DATE || start.known != GC_DATE) {
            const int32_t within_a_day = (elapsed % GC_DAY_SECONDS + GC_DAY_SECONDS) % GC_DAY_SECONDS;
            if (start.known != GC_DATE) { /* any date that the window has counts on */
                start.second += (uint32_t)within_a_day - (uint32_t)elapsed;
                start.known = newest.known;
            }
            elapsed = within_a_day;
        }
        if (elapsed < (int32_t)step && elapsed > -GC_DAY_SECONDS)
            return false;
        /* A time long past is taken for a long gap, or one wrong date would shut out all later readings. */
        for (uint32_t steps = (uint32_t)elapsed / step; --steps && window->count;)
            gc_window_add(window, model, NULL);
    }
    window->newest = start;
    if (start.known != GC_DATE) /* so that counting back through the window never passes zero */
        window->newest.second = start.second % GC_DAY_SECONDS + 28 * GC_DAY_SECONDS;
    window->newest.second -= step;
    return true;
}
