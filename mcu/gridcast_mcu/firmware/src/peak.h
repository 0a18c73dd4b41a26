/* From readings and forecasts to the mean power of each billing interval. */
#ifndef GC_PEAK_H
#define GC_PEAK_H

#include "window.h"

typedef struct {
    float kw;
    uint32_t interval_seconds; /* divides a day, and starts at local midnight. 0 if there is no cap */
} gc_cap;

typedef struct {
    float demand;       /* the interval's mean power */
    uint32_t starts_in; /* seconds; 0 for the running interval */
} gc_peak;

/* Find the first interval that passes the cap, or else the highest. The window must not be empty.
 * `elapsed` seconds of the `horizon` steps in `forecasts` are already over, but not all of them. */
gc_peak gc_find_peak(const gc_window *window, const gc_header *header, const float *forecasts, gc_cap cap,
                     uint32_t elapsed);

#endif
