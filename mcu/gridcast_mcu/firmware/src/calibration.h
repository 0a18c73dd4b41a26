/* Online calibration of the upper quantile, by quantile tracking (Gibbs and Candes, 2021).
 *
 * Each lead's band, from the median to the upper quantile, widens by nine notches when a reading passes the
 * quantile that was issued for it, and narrows by one when it does not. It settles where one in ten passes.
 */
#ifndef GC_CALIBRATION_H
#define GC_CALIBRATION_H

#include "runtime.h"

/* Later leads take the last one's widening. */
#define GC_TRACKED_LEADS 16

typedef struct {
    int16_t *notches; /* GC_TRACKED_LEADS of them, 0 for the network's own band. Its owner sets this */
    uint32_t run;     /* forecasts in a row. Set it to 0 when a reading is missing, or the model changes */
    float issued[GC_TRACKED_LEADS * (GC_TRACKED_LEADS + 1) / 2]; /* for lead n, a ring of the last n quantiles */
} gc_calibration;

/* Score the quantiles that were issued for the newest reading. Then adjust those just forecast from it. */
void gc_calibrate(gc_calibration *calibration, const gc_header *header, float reading, const float *medians,
                  float *uppers);

#endif
