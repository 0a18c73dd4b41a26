/* The float kernel, for processors with a floating-point unit. It follows torch's equations. */
#include "kernels.h"

static void affine(const gc_affine *map, const gc_word *in, unsigned columns, gc_word *out)
{
    const gc_blob_f32 *bias = map->bias, *weights = map->weights;
    for (unsigned row = 0; row < map->rows; row++) {
        float sum = bias[row];
        for (unsigned column = 0; column < columns; column++)
            sum += weights[column * map->rows + row] * in[column].real;
        out[row].real = sum;
    }
}

/* e^x = 2^k e^rest with |rest| <= ln(2) / 2, where seven terms of the series reach float precision. */
static float exponential(float x)
{
    x = x < -30.0f ? -30.0f : x > 30.0f ? 30.0f : x;
    int32_t k = (int32_t)(x * 1.44269504f + 64.5f) - 64;
    float rest = x - (float)k * 0.693147181f;
    float tail = 1.0f / 6 + rest * (1.0f / 24 + rest * (1.0f / 120 + rest * (1.0f / 720)));
    gc_word power_of_two = {.integer = (k + 127) << 23};
    return power_of_two.real * (1.0f + rest * (1.0f + rest * (0.5f + rest * tail)));
}

static float sigmoid(float x)
{
    return 1.0f / (1.0f + exponential(-x));
}

static float hyperbolic_tangent(float x)
{
    return 2.0f * sigmoid(2.0f * x) - 1.0f;
}

static void rnn(const gc_word *x, const gc_word *r, gc_word *h, unsigned n)
{
    for (const gc_word *end = h + n; h != end; x++, r++, h++)
        h->real = hyperbolic_tangent(x->real + r->real);
}

static void gru(const gc_word *x, const gc_word *r, gc_word *h, unsigned n)
{
    for (const gc_word *end = h + n; h != end; x++, r++, h++) {
        float reset = sigmoid(x[0].real + r[0].real);
        float keep = sigmoid(x[n].real + r[n].real);
        float fresh = hyperbolic_tangent(x[2 * n].real + reset * r[2 * n].real);
        h->real = fresh + keep * (h->real - fresh);
    }
}

static void lstm(const gc_word *x, const gc_word *r, gc_word *h, unsigned n)
{
    for (const gc_word *end = h + n; h != end; x++, r++, h++) {
        float admit = sigmoid(x[0].real + r[0].real);
        float keep = sigmoid(x[n].real + r[n].real);
        float fresh = hyperbolic_tangent(x[2 * n].real + r[2 * n].real);
        float show = sigmoid(x[3 * n].real + r[3 * n].real);
        float c = h[n].real = keep * h[n].real + admit * fresh;
        h->real = show * hyperbolic_tangent(c);
    }
}

static float output(gc_word x, gc_word r)
{
    return x.real + r.real;
}

const gc_arithmetic gc_float_arithmetic = {affine, {[GC_RNN] = rnn, [GC_GRU] = gru, [GC_LSTM] = lstm}, output};
