#include "monitor.h"

#include "builtin.h"
#include "hal.h"

/* How long after a step's end the UART's reading is waited for: this, or a quarter of a short step. */
#define GRACE_SECONDS 30u

enum { SETTINGS, LEARNT };

static uint32_t record_checksum(const gc_seal *seal, size_t bytes)
{
    return gc_crc32((const uint8_t *)seal + sizeof seal->checksum, bytes - sizeof seal->checksum);
}

static bool save(unsigned record, gc_seal *seal, size_t bytes)
{
    seal->checksum = record_checksum(seal, bytes);
    return gc_hal_save(record, seal, bytes);
}

static bool restore(unsigned record, gc_seal *seal, size_t bytes, uint32_t owner)
{
    gc_hal_restore(record, seal, bytes);
    const bool whole = seal->checksum == record_checksum(seal, bytes) && seal->owner == owner;
    seal->owner = owner;
    return whole;
}

static uint32_t grace_seconds(uint32_t step)
{
    return step / 4 < GRACE_SECONDS ? (step + 3) / 4 : GRACE_SECONDS;
}

/* Readings that are dated long ago, as in a replay, are old however lately they came. */
static uint32_t steps_over(const gc_monitor *monitor)
{
    const uint32_t step = monitor->model->header->step_seconds, grace = grace_seconds(step);
    uint32_t age = monitor->age;
    if (monitor->meter.clock.known && monitor->window.newest.known == GC_DATE) {
        const int32_t since_start = gc_seconds_between(monitor->window.newest, monitor->meter.clock);
        if (since_start > 0 && (uint32_t)since_start > age + step)
            age = (uint32_t)since_start - step;
    }
    return age > grace ? (age - grace - 1) / step : 0;
}

static void judge(gc_monitor *monitor)
{
    const gc_header *header = monitor->model->header;
    const gc_cap cap = monitor->settings.cap;
    monitor->steps_over = steps_over(monitor);
    if (!cap.interval_seconds) {
        monitor->warning = GC_WARNING_OFF;
    } else if (!monitor->window.count || monitor->steps_over >= header->horizon) {
        monitor->warning = GC_WARNING_UNKNOWN;
    } else {
        const uint32_t elapsed = monitor->steps_over * header->step_seconds;
        monitor->peak = gc_find_peak(&monitor->window, header, monitor->uppers, cap, elapsed);
        const gc_warning when = monitor->peak.starts_in ? GC_WARNING_SOON : GC_WARNING_NOW;
        monitor->warning = monitor->peak.demand > cap.kw ? when : GC_WARNING_NONE;
    }
    gc_hal_warn(monitor->warning >= GC_WARNING_SOON);
}

static void forecast(gc_monitor *monitor)
{
    const gc_header *header = monitor->model->header;
    const gc_window *window = &monitor->window;
    const gc_past past = {window->readings + GC_MAX_LAGS - header->lags, window->newest, window->usual_days};
    const bool ready = window->count >= header->lags && (window->newest.known || !header->time_of_day);
    const float newest = window->readings[GC_MAX_LAGS - 1];
    if (!ready || gc_forecast_quantiles(monitor->model, &past, gc_workspace, gc_workspace_length, monitor->medians,
                                        monitor->uppers) != GC_OK) {
        for (unsigned step = 0; step < header->horizon; step++)
            monitor->medians[step] = monitor->uppers[step] = newest;
    } else if (monitor->model->recent) {
        if (window->gap)
            monitor->calibration.run = 0;
        gc_calibrate(&monitor->calibration, header, newest, monitor->medians, monitor->uppers);
    }
    judge(monitor);
}

static void take_reading(gc_monitor *monitor, const float *reading, bool from_meter)
{
    const gc_header *header = monitor->model->header;
    if (monitor->window.gap || monitor->window.count < header->lags) /* the step before had no reading or forecast */
        monitor->calibration.run = 0;
    gc_window_add(&monitor->window, monitor->model, reading);
    const gc_time newest = monitor->window.newest;
    if (monitor->model->recent && newest.known && newest.second % GC_DAY_SECONDS < header->step_seconds)
        save(LEARNT, &monitor->learnt.seal, sizeof monitor->learnt); /* daily, to spare the flash */
    monitor->from_meter = from_meter;
    monitor->age = 0;
    forecast(monitor);
}

static void unlearn(gc_monitor *monitor)
{
    for (unsigned cell = 0; monitor->model->recent && cell < GC_USUAL_CELLS; cell++)
        monitor->learnt.usual_days[cell] = monitor->model->recent->usual_days[cell];
    for (unsigned lead = 0; lead < GC_TRACKED_LEADS; lead++)
        monitor->learnt.notches[lead] = 0;
}

void gc_monitor_adopt(gc_monitor *monitor, const gc_model *model)
{
    const gc_header *header = model->header;
    const uint32_t series = gc_crc32(header->target, sizeof header->target) + header->step_seconds;
    if (!monitor->model || monitor->settings.seal.owner != series) {
        gc_window_clear(&monitor->window);
        gc_meter_restart(&monitor->meter);
        if (!restore(SETTINGS, &monitor->settings.seal, sizeof monitor->settings, series))
            monitor->settings.cap.interval_seconds = monitor->settings.pulses_per_kwh = 0;
    }
    monitor->model = model;
    monitor->window.usual_days = monitor->learnt.usual_days;
    monitor->calibration.notches = monitor->learnt.notches;
    monitor->calibration.run = 0;
    if (!restore(LEARNT, &monitor->learnt.seal, sizeof monitor->learnt, model->checksum))
        unlearn(monitor);
    forecast(monitor);
}

void gc_monitor_clear(gc_monitor *monitor)
{
    gc_window_clear(&monitor->window);
    unlearn(monitor);
    judge(monitor);
}

void gc_monitor_set_clock(gc_monitor *monitor, gc_time now)
{
    gc_meter_set_clock(&monitor->meter, monitor->model->header->step_seconds, now);
    /* Readings from the future were dated by a wrong clock, and would shut out the right ones. */
    if (monitor->window.newest.known == GC_DATE && gc_seconds_between(monitor->window.newest, now) < 0)
        gc_window_clear(&monitor->window);
    judge(monitor);
}

const char *gc_monitor_read(gc_monitor *monitor, const float *reading, gc_time start)
{
    const gc_header *header = monitor->model->header;
    const uint32_t step = header->step_seconds;
    gc_meter *meter = &monitor->meter;
    if (start.known && !gc_window_expect(&monitor->window, monitor->model, start))
        return "that step already has a reading";
    if (!start.known && meter->clock.known) /* if the window is ahead of the clock, it counts on */
        gc_window_expect(&monitor->window, monitor->model, gc_meter_last_step(meter, step, grace_seconds(step)));
    if (header->time_of_day && !monitor->window.newest.known)
        return "this model needs the local time, as in: reading 12.5 14:15";
    if (!meter->clock.known)
        gc_meter_restart(meter);
    monitor->uart_age = 0;
    take_reading(monitor, reading, false);
    return NULL;
}

void gc_monitor_tick(gc_monitor *monitor, uint32_t milliseconds, uint32_t pulses)
{
    const uint32_t step = monitor->model->header->step_seconds, grace = grace_seconds(step);
    gc_meter *meter = &monitor->meter;
    const uint32_t seconds = gc_meter_tick(meter, step, milliseconds, pulses);
    if (!seconds)
        return;
    monitor->age += seconds;
    monitor->uart_age += seconds;

    float kw;
    const bool waited = meter->clock.second % step >= grace % step && monitor->uart_age >= grace;
    const gc_time start = gc_meter_last_step(meter, step, 0);
    if (waited && gc_meter_take(meter, monitor->settings.pulses_per_kwh, &kw) &&
        (!meter->clock.known || gc_window_expect(&monitor->window, monitor->model, start)))
        take_reading(monitor, &kw, true);
    else if (steps_over(monitor) != monitor->steps_over)
        judge(monitor);
}

const char *gc_monitor_configure(gc_monitor *monitor, gc_cap cap, uint32_t pulses_per_kwh)
{
    const gc_cap before = monitor->settings.cap;
    if (cap.kw == before.kw && cap.interval_seconds == before.interval_seconds &&
        pulses_per_kwh == monitor->settings.pulses_per_kwh && !monitor->unsaved)
        return NULL; /* a server may repeat its cap as often as it likes, with no wear on the flash */
    monitor->settings.cap = cap;
    monitor->settings.pulses_per_kwh = pulses_per_kwh;
    judge(monitor);
    monitor->unsaved = !save(SETTINGS, &monitor->settings.seal, sizeof monitor->settings);
    return monitor->unsaved ? "that is in force, but the flash could not keep it" : NULL;
}
