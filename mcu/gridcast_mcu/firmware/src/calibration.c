#include "calibration.h"

#define NOTCHES_IN_BAND 512
#define NOTCHES_FOR_A_PASS 9
/* From half of the network's band to four times it. */
#define NARROWEST (-NOTCHES_IN_BAND / 2)
#define WIDEST (3 * NOTCHES_IN_BAND)

static float *oldest_issued(gc_calibration *calibration, unsigned lead)
{
    return &calibration->issued[lead * (lead + 1) / 2 + calibration->run % (lead + 1)];
}

static int16_t tracked(int notches, bool passed)
{
    notches += passed ? NOTCHES_FOR_A_PASS : -1;
    return (int16_t)(notches < NARROWEST ? NARROWEST : notches > WIDEST ? WIDEST : notches);
}

void gc_calibrate(gc_calibration *calibration, const gc_header *header, float reading, const float *medians,
                  float *uppers)
{
    /* A reading at the lowest forecast, such as PV's at night, can pass no quantile, and so says nothing. */
    const bool could_pass = reading > header->lowest;
    float widening = 0.0f;
    for (unsigned lead = 0; lead < header->horizon; lead++) {
        float *issued = lead < GC_TRACKED_LEADS ? oldest_issued(calibration, lead) : NULL;
        if (issued) {
            int16_t *notches = &calibration->notches[lead];
            if (could_pass && calibration->run > lead)
                *notches = tracked(*notches, reading > *issued);
            widening = (float)*notches * (1.0f / NOTCHES_IN_BAND);
        }
        const float upper = uppers[lead] + widening * (uppers[lead] - medians[lead]);
        uppers[lead] = upper < header->highest ? upper : header->highest;
        if (issued)
            *issued = uppers[lead];
    }
    calibration->run++;
}
