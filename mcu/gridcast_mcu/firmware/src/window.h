/* The latest readings, one a step, with short gaps bridged, and the usual days that they teach. */
#ifndef GC_WINDOW_H
#define GC_WINDOW_H

#include "runtime.h"

typedef struct {
    float readings[GC_MAX_LAGS]; /* the newest is last */
    unsigned count;              /* how many of them are known */
    unsigned gap;                /* readings missed since the last good one */
    float previous;              /* for gc_is_plausible */
    uint32_t ignored;            /* how many readings were implausible */
    gc_time newest;              /* when the newest step starts */
    float *usual_days;           /* its owner sets this */
} gc_window;

void gc_window_clear(gc_window *window);

/* Move on one step. For a missing reading, which is NULL, or an implausible one, the last good one stands in.
 * After more than the model's max_gap of those in a row, the window starts afresh. */
void gc_window_add(gc_window *window, const gc_model *model, const float *reading);

/* Say when the next reading's interval starts. Steps that were skipped count as missing.
 * Returns false, and changes nothing, if the window has passed that step within the last day. */
bool gc_window_expect(gc_window *window, const gc_model *model, gc_time start);

/* How long after `earlier` `later` is, in UTC, so that a clock change makes no difference. */
int32_t gc_seconds_between(gc_time earlier, gc_time later);

#endif
