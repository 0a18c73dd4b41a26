/* What the runtime's own files share. */
#ifndef GC_KERNELS_H
#define GC_KERNELS_H

#include <float.h>

#include "runtime.h"

/* Every processor must round alike. The builds also pass -ffp-contract=off, which no macro shows. */
#if defined(__FAST_MATH__) || __FINITE_MATH_ONLY__ || FLT_EVAL_METHOD == 1 || FLT_EVAL_METHOD == 2
#error "Build without -ffast-math, and with floats evaluated as floats"
#endif

typedef int16_t GC_IN_BLOB gc_blob_i16;
typedef int32_t GC_IN_BLOB gc_blob_i32;
typedef uint32_t GC_IN_BLOB gc_blob_u32;
typedef float GC_IN_BLOB gc_blob_f32;

/* The workspace, in its parts. Each layer's state is its h, followed in an LSTM by its c. */
typedef struct {
    gc_word *state, *from_input, *from_hidden;
} gc_scratch;

/* Feed one position's inputs through every layer, and return the last layer's state.
 * At the `first` position the state is all zeros. */
const gc_word *gc_step_integer(const gc_model *model, const gc_word *inputs, bool first,
                               const gc_scratch *scratch);
const gc_word *gc_step_float(const gc_model *model, const gc_word *inputs, bool first,
                             const gc_scratch *scratch);

/* Leave the head's outputs in scratch->from_input, as floats. */
void gc_head_integer(const gc_model *model, const gc_word *inputs, const gc_word *state,
                     const gc_scratch *scratch);
void gc_head_float(const gc_model *model, const gc_word *inputs, const gc_word *state,
                   const gc_scratch *scratch);

static inline unsigned gc_state_words(const gc_header *header, unsigned layer)
{
    return header->units[layer] * (header->cell == GC_LSTM ? 2u : 1u);
}

/* tanh(i / 32 - 8) in Q15, limited to +-32767. */
extern const int16_t gc_tanh_table[513];

#endif
