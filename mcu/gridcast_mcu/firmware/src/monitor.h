/* What the node does with readings, wherever they come from: it learns, forecasts and warns. */
#ifndef GC_MONITOR_H
#define GC_MONITOR_H

#include "calibration.h"
#include "meter.h"
#include "peak.h"

typedef enum { GC_WARNING_OFF, GC_WARNING_UNKNOWN, GC_WARNING_NONE, GC_WARNING_SOON, GC_WARNING_NOW } gc_warning;

/* Starts each saved record. `owner` ties it to a series or a model, and the checksum covers all after it. */
typedef struct {
    uint32_t checksum, owner;
} gc_seal;

typedef struct {
    const gc_model *model;
    struct {
        gc_seal seal;
        gc_cap cap;
        uint32_t pulses_per_kwh; /* 0 if no meter is wired */
    } settings;
    struct {
        gc_seal seal;
        float usual_days[GC_USUAL_CELLS];
        int16_t notches[GC_TRACKED_LEADS];
    } learnt;
    bool unsaved; /* the settings, after a failure of the flash */
    gc_window window;
    gc_calibration calibration;
    gc_meter meter;
    bool from_meter;                  /* the newest reading */
    uint32_t age, uart_age;           /* seconds since the newest reading came, and since the UART's last */
    uint32_t steps_over;              /* how many of the forecast's steps are past */
    float medians[GC_MAX_HORIZON], uppers[GC_MAX_HORIZON]; /* until the window is full, the last reading */
    gc_peak peak;
    gc_warning warning;
} gc_monitor;

/* Take up a model, at the start or after an update. The readings and the settings carry over to a model of
 * the same column and step. The monitor must start as zeros. */
void gc_monitor_adopt(gc_monitor *monitor, const gc_model *model);

/* Forget the readings, and what was learnt from them. */
void gc_monitor_clear(gc_monitor *monitor);

void gc_monitor_set_clock(gc_monitor *monitor, gc_time now);
void gc_monitor_tick(gc_monitor *monitor, uint32_t milliseconds, uint32_t pulses);

/* Each of these returns NULL, or what went wrong. A missing reading is NULL. */
const char *gc_monitor_read(gc_monitor *monitor, const float *reading, gc_time start);
const char *gc_monitor_configure(gc_monitor *monitor, gc_cap cap, uint32_t pulses_per_kwh);

#endif
