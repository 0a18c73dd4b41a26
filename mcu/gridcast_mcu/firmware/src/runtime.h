/* The gridcast runtime: check a model blob, and forecast with it.
 *
 * Freestanding C99, with no heap and no libc. It needs a little-endian processor, IEEE 754 floats,
 * and a right shift that keeps the sign, as GCC's and Clang's does.
 */
#ifndef GC_RUNTIME_H
#define GC_RUNTIME_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define GC_FORMAT_VERSION 2
#define GC_MAX_LAYERS 4
#define GC_MAX_UNITS 36
#define GC_MAX_LAGS 96
#define GC_MAX_HORIZON 96
#define GC_MAX_INPUTS 9
#define GC_MAX_STEP_SECONDS 21600
#define GC_DAY_SECONDS 86400
#define GC_MAX_PHYSICAL 1e15f

/* There are three usual days: any day, a workday and a day off. A slot with no reading yet is NaN. */
#define GC_USUAL_SLOTS 96
#define GC_USUAL_CELLS (3 * GC_USUAL_SLOTS)

/* Fixed scaling maps the training range to [-1, 1]. A scaled reading saturates at this magnitude. */
#define GC_HEADROOM 4.0f

/* A blob is read where it lies, whatever type its storage was declared with. */
#ifdef __GNUC__
#define GC_IN_BLOB __attribute__((may_alias))
#else
#define GC_IN_BLOB
#endif

typedef enum { GC_INTEGER, GC_FLOAT } gc_kernel;
typedef enum { GC_RNN, GC_GRU, GC_LSTM } gc_cell;

typedef enum {
    GC_OK,
    GC_NOT_A_MODEL,
    GC_NEWER_FORMAT,
    GC_BAD_SIZE,
    GC_BAD_CHECKSUM,
    GC_BAD_HEADER,
    GC_BAD_WEIGHTS,
    GC_MISALIGNED,
    GC_SMALL_WORKSPACE,
    GC_BAD_READING
} gc_status;

typedef struct GC_IN_BLOB {
    uint32_t magic;
    uint16_t version;
    uint8_t kernel, cell;
    uint32_t size; /* of the whole blob, with the checksum that ends it */
    uint8_t layers, lags, horizon, time_of_day;
    uint8_t units[GC_MAX_LAYERS];
    uint32_t step_seconds;
    uint32_t max_gap;         /* missing readings in a row that the last good one may stand in for */
    float centre, half_range; /* of the training readings, in physical units */
    float lowest, highest;    /* bounds on a forecast, in physical units */
    char target[64];
} gc_header;

/* What follows the header in format 2, which scales each window by its own readings. */
typedef struct GC_IN_BLOB {
    float least_scale;
    float usual_rate;  /* the weight of one reading in its slot of a usual day */
    uint32_t days_off; /* a bit for each weekday, Monday's lowest */
    float usual_days[GC_USUAL_CELLS];
} gc_recent;

/* out = bias + weights * in. Weights are stored column by column. */
typedef struct {
    const void *bias, *weights;
    uint8_t rows, columns, shift;
} gc_affine;

/* Each layer, and the head, adds a map of its input to a map of a hidden state. */
typedef struct {
    gc_affine input, hidden;
} gc_stage;

typedef struct {
    const gc_header *header;
    const gc_recent *recent; /* NULL in format 1, which has fixed scaling */
    gc_stage layers[GC_MAX_LAYERS];
    gc_stage head;
    uint32_t checksum;
    uint16_t state_words, widest_rows;
} gc_model;

typedef union {
    int32_t integer;
    float real;
} gc_word;

enum { GC_NO_TIME, GC_TIME_OF_DAY, GC_DATE };

typedef struct {
    uint32_t second;        /* on the local clock: since 1970 with GC_DATE, else since any midnight */
    int16_t offset_minutes; /* of the local clock from UTC */
    uint8_t known;
} gc_time;

/* What a forecast is made from. */
typedef struct {
    const float *readings;   /* `lags` of them, oldest first */
    gc_time newest;          /* when the last one's interval starts */
    const float *usual_days; /* GC_USUAL_CELLS of them. Unused in format 1, or with GC_NO_TIME */
} gc_past;

/* Check the blob that starts at `blob` (4-byte aligned) and lies within `available` bytes.
 * The model points into the blob, and may be used only after GC_OK. */
gc_status gc_model_open(gc_model *model, const void *blob, size_t available);

/* The length of the workspace that gc_forecast needs for this model. */
size_t gc_workspace_words(const gc_model *model);

/* Give `horizon` medians, and as many 90% quantiles unless `uppers` is NULL, in physical units.
 * A model of format 1 has one forecast, which stands for both. */
gc_status gc_forecast_quantiles(const gc_model *model, const gc_past *past, gc_word *workspace,
                                size_t workspace_words, float *medians, float *uppers);

/* The medians from readings alone. Only a model whose header asks for the time reads `second_of_day`,
 * the local time at which the newest reading's interval starts. */
gc_status gc_forecast(const gc_model *model, const float *readings, uint32_t second_of_day,
                      gc_word *workspace, size_t workspace_words, float *forecasts);

/* Take a reading into a copy of a format 2 model's usual days. Do so as it leaves the `lags` newest:
 * sooner, and the usual day would jump at the newest reading. */
void gc_learn(const gc_model *model, gc_time start, float reading, float *usual_days);

/* The rest serves a program that runs the network by other means, such as TFLite Micro. */

typedef struct {
    const gc_model *model;
    const gc_past *past;
    float origin, scale;      /* an output stands for origin + scale * output */
    float gain[3], newest[3]; /* the curves are the readings, any day's usual and this kind of day's */
    unsigned curves;          /* how many of them are known */
    int32_t level, surprise;
} gc_scaler;

/* No reading may be NaN. */
void gc_scaler_start(gc_scaler *scaler, const gc_model *model, const gc_past *past);

/* The network's inputs at one position of its recurrence, in 8192ths. */
void gc_inputs(const gc_scaler *scaler, unsigned position, gc_word *inputs);

/* A network's output in physical units. */
float gc_output(const gc_scaler *scaler, float output);

/* With fixed scaling: a reading as the network sees it, and the two time inputs at position `lag`. */
float gc_scaled(const gc_header *header, float reading);
void gc_clock(const gc_header *header, uint32_t second_of_day, unsigned lag, int32_t waves[2]);

uint32_t gc_crc32(const void *bytes, size_t count);

const char *gc_status_text(gc_status status);

#ifdef __cplusplus
}
#endif

#endif
