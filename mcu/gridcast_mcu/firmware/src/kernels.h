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

/* The arithmetic that a network runs in. */
typedef struct {
    /* out = bias + weights * in, over the first `columns` of the map. */
    void (*affine)(const gc_affine *map, const gc_word *in, unsigned columns, gc_word *out);
    /* By gc_cell. Each moves on a state of n units: its h, followed in an LSTM by its c.
     * x and r are the sums from the input and from the recurrence, in torch's gate order. */
    void (*cells[3])(const gc_word *x, const gc_word *r, gc_word *h, unsigned n);
    /* One of the head's outputs, from its two sums. */
    float (*output)(gc_word x, gc_word r);
} gc_arithmetic;

extern const gc_arithmetic gc_integer_arithmetic, gc_float_arithmetic;

static inline unsigned gc_state_words(const gc_header *header, unsigned layer)
{
    return header->units[layer] * (header->cell == GC_LSTM ? 2u : 1u);
}

/* tanh(i / 32 - 8) in Q15, limited to +-32767. */
extern const int16_t gc_tanh_table[513];

#endif
