/* What the runtime's own files share. */
#ifndef GC_KERNELS_H
#define GC_KERNELS_H

#include "runtime.h"

typedef int16_t GC_IN_BLOB gc_blob_i16;
typedef int32_t GC_IN_BLOB gc_blob_i32;
typedef uint32_t GC_IN_BLOB gc_blob_u32;
typedef float GC_IN_BLOB gc_blob_f32;

/* The workspace, in its parts. Each layer's state is its h, followed in an LSTM by its c. */
typedef struct {
    gc_word *state, *from_input, *from_hidden;
} gc_scratch;

/* Both kernels start from a state of zeros, and write scaled forecasts. */
void gc_run_integer(const gc_model *model, const float *readings, uint32_t second_of_day,
                    const gc_scratch *scratch, float *forecasts);
void gc_run_float(const gc_model *model, const float *readings, uint32_t second_of_day,
                  const gc_scratch *scratch, float *forecasts);

static inline unsigned gc_state_words(const gc_header *header, unsigned layer)
{
    return header->units[layer] * (header->cell == GC_LSTM ? 2u : 1u);
}

/* tanh(i / 32 - 8) in Q15, limited to +-32767. */
extern const int16_t gc_tanh_table[513];

#endif
