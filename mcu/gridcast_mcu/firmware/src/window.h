/* The latest readings, one a step, with short gaps bridged. */
#ifndef GC_WINDOW_H
#define GC_WINDOW_H

#include "runtime.h"

typedef struct {
    float readings[GC_MAX_LAGS]; /* the newest is last */
    unsigned count;              /* how many of them are known */
    unsigned gap;                /* readings missed since the last good one */
    bool timed;                  /* whether the next two are known */
    uint32_t second_of_day;      /* local, of the newest step */
    int32_t offset_seconds;      /* of local time from UTC */
} gc_window;

void gc_window_clear(gc_window *window);

/* Move on one step. With NULL for a missing reading, the last good one stands in; after more than the
 * model's max_gap of those in a row, the window starts afresh. */
void gc_window_add(gc_window *window, const gc_header *header, const float *reading);

/* Say when the next reading's interval starts. Steps that were skipped count as missing.
 * Returns false, and changes nothing, if that is the newest reading's step again. */
bool gc_window_expect(gc_window *window, const gc_header *header, uint32_t second_of_day,
                      int32_t offset_seconds);

#endif
