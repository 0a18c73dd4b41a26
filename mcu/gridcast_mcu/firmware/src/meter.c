#include "meter.h"

uint32_t gc_meter_tick(gc_meter *meter, uint32_t step_seconds, uint32_t milliseconds, uint32_t pulses)
{
    const uint32_t seconds = (milliseconds - meter->milliseconds) / 1000;
    const bool step_ends = meter->clock.second % step_seconds + seconds >= step_seconds;
    meter->milliseconds += 1000 * seconds;
    meter->clock.second += seconds;
    meter->seconds_in += seconds;
    meter->pulses_in += pulses - meter->pulses;
    meter->pulses = pulses;
    if (step_ends) {
        /* Less than half of a step says too little about it. */
        meter->ended_seconds = 2 * meter->seconds_in >= step_seconds ? meter->seconds_in : 0;
        meter->ended_pulses = meter->pulses_in;
        meter->seconds_in = meter->pulses_in = 0;
    }
    return seconds;
}

void gc_meter_set_clock(gc_meter *meter, uint32_t step_seconds, gc_time now)
{
    const bool same_step = now.second / step_seconds == meter->clock.second / step_seconds;
    meter->clock = now;
    if (!same_step)
        gc_meter_restart(meter);
}

void gc_meter_restart(gc_meter *meter)
{
    meter->seconds_in = meter->pulses_in = meter->ended_seconds = 0;
    if (!meter->clock.known)
        meter->clock.second = 0;
}

gc_time gc_meter_last_step(const gc_meter *meter, uint32_t step_seconds, uint32_t early)
{
    gc_time start = meter->clock;
    start.second = ((start.second + early) / step_seconds - 1) * step_seconds;
    return start;
}

bool gc_meter_take(gc_meter *meter, uint32_t pulses_per_kwh, float *kw)
{
    const uint32_t seconds = meter->ended_seconds;
    meter->ended_seconds = 0;
    if (!seconds || !pulses_per_kwh)
        return false;
    *kw = (float)(3600.0 * meter->ended_pulses / pulses_per_kwh / seconds);
    return true;
}
