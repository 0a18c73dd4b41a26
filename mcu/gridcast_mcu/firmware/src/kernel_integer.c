/* The integer kernel, for processors with no floating-point unit.
 *
 * Hidden states and gates are Q15. Inputs are Q13, which the quantiser allows for. Weights are 16 bits,
 * scaled so that a row's magnitudes sum to at most 65535: a 32-bit sum of products then cannot overflow.
 * Pre-activations, outputs and an LSTM's c are Q16.
 */
#include "kernels.h"

#ifdef __GNUC__
#define INLINE static inline __attribute__((always_inline))
#else
#define INLINE static inline
#endif

/* Rows are summed twelve at a time. Their sums stay in registers and share each input's load, so a
 * multiply-add costs little more than three instructions: load the weight, multiply, add. Compilers do
 * not reliably unroll such a loop, so the preprocessor does; `count` is always a constant. */
#define BLOCK 12
#define ROW(i, statement) if (i < count) { const unsigned row = i; statement; }
#define FOUR_ROWS(i, statement) \
    ROW(i, statement) ROW(i + 1, statement) ROW(i + 2, statement) ROW(i + 3, statement)
#define EACH_ROW(statement) FOUR_ROWS(0, statement) FOUR_ROWS(4, statement) FOUR_ROWS(8, statement)

INLINE void affine_rows(const gc_affine *map, unsigned first, const int count, const gc_word *in,
                        const gc_word *end, gc_word *out)
{
    const gc_blob_i16 *weights = (const gc_blob_i16 *)map->weights + first;
    const unsigned rows = map->rows;
    int32_t sums[BLOCK];

    /* The first column starts the sums, which spares clearing them. */
    EACH_ROW(sums[row] = weights[row] * in->integer)
    while (++in != end) {
        weights += rows;
        EACH_ROW(sums[row] += weights[row] * in->integer)
    }
    const gc_blob_i32 *bias = (const gc_blob_i32 *)map->bias + first;
    const unsigned shift = map->shift;
    out += first;
    EACH_ROW(out[row].integer = bias[row] + (sums[row] >> shift))
}

static void affine(const gc_affine *map, const gc_word *in, unsigned columns, gc_word *out)
{
    const unsigned rows = map->rows;
    unsigned row = 0;
    for (; row + BLOCK <= rows; row += BLOCK)
        affine_rows(map, row, BLOCK, in, in + columns, out);
    for (; row + 3 <= rows; row += 3)
        affine_rows(map, row, 3, in, in + columns, out);
    for (; row < rows; row++)
        affine_rows(map, row, 1, in, in + columns, out);
}

INLINE int32_t tanh_q15(int32_t x)
{
    const uint32_t position = (uint32_t)(x + (8 << 16));
    if (position >= 16u << 16)
        return x < 0 ? -32767 : 32767;
    const int16_t *entry = gc_tanh_table + (position >> 11);
    return entry[0] + (((entry[1] - entry[0]) * (int32_t)(position & 2047) + 1024) >> 11);
}

INLINE int32_t sigmoid_q15(int32_t x)
{
    return (tanh_q15(x >> 1) + 32768) >> 1;
}

/* A gate times a value of any width. */
INLINE int32_t gated(int32_t gate, int32_t value)
{
    return (int32_t)(((int64_t)gate * value) >> 15);
}

static void rnn(const gc_word *x, const gc_word *r, gc_word *h, unsigned n)
{
    for (const gc_word *end = h + n; h != end; x++, r++, h++)
        h->integer = tanh_q15(x->integer + r->integer);
}

static void gru(const gc_word *x, const gc_word *r, gc_word *h, unsigned n)
{
    for (const gc_word *end = h + n; h != end; x++, r++, h++) {
        int32_t reset = sigmoid_q15(x[0].integer + r[0].integer);
        int32_t keep = sigmoid_q15(x[n].integer + r[n].integer);
        int32_t fresh = tanh_q15(x[2 * n].integer + gated(reset, r[2 * n].integer));
        h->integer = fresh + ((keep * (h->integer - fresh) + 16384) >> 15);
    }
}

static void lstm(const gc_word *x, const gc_word *r, gc_word *h, unsigned n)
{
    for (const gc_word *end = h + n; h != end; x++, r++, h++) {
        int32_t admit = sigmoid_q15(x[0].integer + r[0].integer);
        int32_t keep = sigmoid_q15(x[n].integer + r[n].integer);
        int32_t fresh = tanh_q15(x[2 * n].integer + r[2 * n].integer);
        int32_t show = sigmoid_q15(x[3 * n].integer + r[3 * n].integer);
        int32_t c = h[n].integer = gated(keep, h[n].integer) + ((admit * fresh + 8192) >> 14);
        h->integer = (show * tanh_q15(c) + 16384) >> 15;
    }
}

static float output(gc_word x, gc_word r)
{
    return (float)(x.integer + r.integer) * (1.0f / 65536);
}

const gc_arithmetic gc_integer_arithmetic = {affine, {[GC_RNN] = rnn, [GC_GRU] = gru, [GC_LSTM] = lstm}, output};
