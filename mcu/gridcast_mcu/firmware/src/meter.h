/* The node's own clock, and the mean power of each step from a meter's pulses. */
#ifndef GC_METER_H
#define GC_METER_H

#include "runtime.h"

typedef struct {
    gc_time clock;                   /* runs on from any start until it is set */
    uint32_t milliseconds, pulses;   /* the port's two counts, as far as they have been taken in */
    uint32_t seconds_in, pulses_in;  /* counted so far in the running step */
    uint32_t ended_seconds, ended_pulses; /* counted in the step that ended last; 0 seconds once taken */
} gc_meter;

/* Take in the port's counts. Returns the whole seconds that have passed. */
uint32_t gc_meter_tick(gc_meter *meter, uint32_t step_seconds, uint32_t milliseconds, uint32_t pulses);

void gc_meter_set_clock(gc_meter *meter, uint32_t step_seconds, gc_time now);

/* Forget what has been counted. A clock that was never set starts a step now. */
void gc_meter_restart(gc_meter *meter);

/* The step that ended last, or is about to if `early` seconds are allowed for. */
gc_time gc_meter_last_step(const gc_meter *meter, uint32_t step_seconds, uint32_t early);

/* Give the mean kW of the step that ended last, once only. */
bool gc_meter_take(gc_meter *meter, uint32_t pulses_per_kwh, float *kw);

#endif
