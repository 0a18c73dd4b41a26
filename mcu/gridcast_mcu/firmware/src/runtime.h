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

#define GC_FORMAT_VERSION 1
#define GC_MAX_LAYERS 4
#define GC_MAX_UNITS 36
#define GC_MAX_LAGS 96
#define GC_MAX_HORIZON 96
#define GC_MAX_INPUTS 3
#define GC_MAX_STEP_SECONDS 21600
#define GC_DAY_SECONDS 86400

/* The training range is scaled to [-1, 1]. A scaled reading saturates at this magnitude. */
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
    gc_stage layers[GC_MAX_LAYERS];
    gc_stage head;
    uint32_t checksum;
    uint16_t state_words, widest_rows;
} gc_model;

typedef union {
    int32_t integer;
    float real;
} gc_word;

/* Check the blob that starts at `blob` (4-byte aligned) and lies within `available` bytes.
 * The model points into the blob, and may be used only after GC_OK. */
gc_status gc_model_open(gc_model *model, const void *blob, size_t available);

/* The length of the workspace that gc_forecast needs for this model. */
size_t gc_workspace_words(const gc_model *model);

/* Map `lags` readings, oldest first, to `horizon` forecasts, both in physical units.
 * `second_of_day` is the local time at which the newest reading's interval starts. */
gc_status gc_forecast(const gc_model *model, const float *readings, uint32_t second_of_day,
                      gc_word *workspace, size_t workspace_words, float *forecasts);

/* A reading as the network sees it. */
float gc_scaled(const gc_header *header, float reading);

/* The two time-of-day inputs, in 8192ths, for the reading at position `lag` of a window. */
void gc_clock(const gc_header *header, uint32_t second_of_day, unsigned lag, int32_t waves[2]);

/* A network's output in physical units. */
float gc_physical(const gc_header *header, float scaled);

const char *gc_status_text(gc_status status);

#ifdef __cplusplus
}
#endif

#endif
