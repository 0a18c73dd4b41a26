/* The float kernel, for processors with a floating-point unit. It follows torch's equations. */
#include "kernels.h"

static void affine(const gc_affine *map, const gc_word *in, gc_word *out)
{
    const gc_blob_f32 *bias = map->bias, *weights = map->weights;
    for (unsigned row = 0; row < map->rows; row++) {
        float sum = bias[row];
        for (unsigned column = 0; column < map->columns; column++)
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

/* In each cell, x and r are the sums from the input and from the recurrence, in torch's gate order. */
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

const gc_word *gc_step_float(const gc_model *model, const gc_word *inputs, bool first,
                             const gc_scratch *scratch)
{
    static void (*const cells[])(const gc_word *, const gc_word *, gc_word *, unsigned) = {
        [GC_RNN] = rnn, [GC_GRU] = gru, [GC_LSTM] = lstm};
    const gc_header *header = model->header;
    const gc_word *below = inputs;
    gc_word *state = scratch->state;
    (void)first;
    for (unsigned layer = 0; layer < header->layers; layer++) {
        affine(&model->layers[layer].input, below, scratch->from_input);
        affine(&model->layers[layer].hidden, state, scratch->from_hidden);
        cells[header->cell](scratch->from_input, scratch->from_hidden, state, header->units[layer]);
        below = state;
        state += gc_state_words(header, layer);
    }
    return below;
}

void gc_head_float(const gc_model *model, const gc_word *inputs, const gc_word *state,
                   const gc_scratch *scratch)
{
    affine(&model->head.input, inputs, scratch->from_input);
    affine(&model->head.hidden, state, scratch->from_hidden);
    for (unsigned row = 0; row < model->head.input.rows; row++)
        scratch->from_input[row].real += scratch->from_hidden[row].real;
}
