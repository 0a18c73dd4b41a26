/* From readings to a kernel, and from its outputs back to physical units. */
#include "kernels.h"

#define WEEK_SECONDS (7u * GC_DAY_SECONDS)
#define EPOCH_WEEKDAY 3 /* 1970-01-01 was a Thursday */
#define ONE 8192
#define INFINITY_BITS 0x7F800000
#define LEVEL_LIMIT 8.0f /* the most that a usual day is stretched or shrunk by */

enum { READINGS, ANY_DAY, THIS_KIND };

/* Magnitudes are in the same order as their bits. Where floats are emulated, comparing those spares a call. */
static int32_t magnitude_bits(float value)
{
    return (gc_word){.real = value}.integer & INT32_MAX;
}

static float magnitude(float value)
{
    return (gc_word){.integer = magnitude_bits(value)}.real;
}

static bool is_nan(float value)
{
    return magnitude_bits(value) > INFINITY_BITS;
}

/* Volatile, so that no compiler fuses the multiply and the add and changes the last bit. */
static float plus_product(float sum, float left, float right)
{
    volatile float product = left * right;
    return sum + product;
}

static float clamp(float value, float lowest, float highest)
{
    return value < lowest ? lowest : value > highest ? highest : value;
}

static float limited(float reading)
{
    const bool within = magnitude_bits(reading) <= magnitude_bits(GC_MAX_PHYSICAL);
    return within ? reading : clamp(reading, -GC_MAX_PHYSICAL, GC_MAX_PHYSICAL);
}

float gc_scaled(const gc_header *header, float reading)
{
    return clamp((reading - header->centre) / header->half_range, -GC_HEADROOM, GC_HEADROOM);
}

/* A sine's shape from two parabolas. It is exact in integers, so training sees the very same inputs. */
static int32_t wave(uint32_t second)
{
    const uint32_t half_day = GC_DAY_SECONDS / 2, into = second % half_day;
    int32_t height = (int32_t)(into * (half_day - into) / (half_day * half_day / 4 / 8192));
    return second % GC_DAY_SECONDS < half_day ? height : -height;
}

/* When a position's step starts, less some whole weeks. No window is four weeks long. */
static uint32_t second_at(const gc_header *header, uint32_t newest, unsigned position)
{
    return newest % WEEK_SECONDS + 4 * WEEK_SECONDS + (position + 1u - header->lags) * header->step_seconds;
}

void gc_clock(const gc_header *header, uint32_t second_of_day, unsigned lag, int32_t waves[2])
{
    const uint32_t second = second_at(header, second_of_day, lag);
    waves[0] = wave(second);
    waves[1] = wave(second + GC_DAY_SECONDS / 4);
}

/* Where a step lies in one of the usual days. Its middle decides, so a stamp may be a little early. */
static unsigned usual_cell(const gc_model *model, uint32_t start, unsigned curve)
{
    const uint32_t step = model->header->step_seconds, middle = start + step / 2;
    const uint32_t slots = GC_DAY_SECONDS / step < GC_USUAL_SLOTS ? GC_DAY_SECONDS / step : GC_USUAL_SLOTS;
    const uint32_t weekday = (middle / GC_DAY_SECONDS + EPOCH_WEEKDAY) % 7;
    const uint32_t day = curve == ANY_DAY ? 0 : 1 + (model->recent->days_off >> weekday & 1);
    return day * GC_USUAL_SLOTS + middle % GC_DAY_SECONDS * slots / GC_DAY_SECONDS;
}

void gc_learn(const gc_model *model, gc_time start, float reading, float *usual_days)
{
    reading = limited(reading);
    for (unsigned curve = ANY_DAY; curve <= start.known; curve++) {
        float *usual = &usual_days[usual_cell(model, start.second, curve)];
        /* The limit keeps one wild reading from lingering for months, and still lets a new level in. */
        const float limit = magnitude(*usual) + 2.0f * model->header->half_range;
        const float change = clamp(reading - *usual, -limit, limit);
        *usual = is_nan(*usual) ? reading : plus_product(*usual, model->recent->usual_rate, change);
    }
}

/* Beyond the newest reading, the readings' curve stays level. */
static float curve_at(const gc_scaler *scaler, unsigned curve, unsigned position)
{
    const gc_header *header = scaler->model->header;
    const gc_past *past = scaler->past;
    if (curve == READINGS)
        return limited(past->readings[position < header->lags ? position : header->lags - 1u]);
    return past->usual_days[usual_cell(scaler->model, second_at(header, past->newest.second, position), curve)];
}

/* Find a curve's highest less its lowest, and its level over the readings. False if any of it is unknown. */
static bool measure(const gc_scaler *scaler, unsigned curve, float *span, float *level)
{
    const gc_header *header = scaler->model->header;
    const unsigned positions = header->lags + (curve == READINGS ? 0u : header->horizon);
    float low = FLT_MAX, high = -FLT_MAX, sum = 0.0f;
    for (unsigned position = 0; position < positions; position++) {
        const float value = curve_at(scaler, curve, position);
        if (is_nan(value))
            return false;
        low = value < low ? value : low;
        high = value > high ? value : high;
        if (position < header->lags)
            sum += magnitude(value);
    }
    *span = high - low;
    *level = plus_product(sum, header->lags, scaler->model->recent->least_scale);
    return true;
}

/* Squash a value that may be many times the scale into (-2, 2). */
static int32_t softsign(float value, float scale)
{
    return (int32_t)(value / (magnitude(value) + scale) * (2.0f * ONE));
}

void gc_scaler_start(gc_scaler *scaler, const gc_model *model, const gc_past *past)
{
    scaler->model = model;
    scaler->past = past;
    scaler->origin = model->header->centre;
    scaler->scale = model->header->half_range;
    if (!model->recent)
        return;

    /* The time of day opens any day's curve, and the date this kind of day's. */
    float widest = 0.0f, span, levels[3], stretch[3];
    unsigned curves = 0;
    for (; curves <= past->newest.known && measure(scaler, curves, &span, &levels[curves]); curves++) {
        stretch[curves] = clamp(levels[READINGS] / levels[curves], 1.0f / LEVEL_LIMIT, LEVEL_LIMIT);
        span *= stretch[curves];
        widest = span > widest ? span : widest;
        scaler->newest[curves] = curve_at(scaler, curves, model->header->lags - 1u);
    }
    scaler->curves = curves;
    scaler->origin = scaler->newest[READINGS];
    scaler->scale = 0.5f * widest + model->recent->least_scale;
    const float gain = (float)ONE / scaler->scale;
    for (unsigned curve = 0; curve < curves; curve++)
        scaler->gain[curve] = stretch[curve] * gain;
    scaler->level = softsign(scaler->origin, scaler->scale);
    scaler->surprise =
        softsign(plus_product(scaler->origin, -stretch[curves - 1], scaler->newest[curves - 1]), scaler->scale);
}

void gc_inputs(const gc_scaler *scaler, unsigned position, gc_word *inputs)
{
    const gc_header *header = scaler->model->header;
    const gc_time newest = scaler->past->newest;
    int32_t waves[2], departure = 0;
    gc_clock(header, newest.second, position, waves);
    if (!scaler->model->recent) {
        const float scaled = gc_scaled(header, scaler->past->readings[position]);
        inputs[0].integer = ((int32_t)(scaled * (2.0f * ONE)) + 1) >> 1;
        inputs[1].integer = waves[0];
        inputs[2].integer = waves[1];
        return;
    }
    /* An unknown usual day gives way: this kind's to any day's, and that to the readings. */
    for (unsigned curve = READINGS; curve <= THIS_KIND; curve++) {
        if (curve < scaler->curves)
            departure = (int32_t)((curve_at(scaler, curve, position) - scaler->newest[curve]) * scaler->gain[curve]);
        inputs[curve].integer = departure;
    }
    const unsigned cell = usual_cell(scaler->model, second_at(header, newest.second, position), THIS_KIND);
    inputs[3].integer = scaler->level;
    inputs[4].integer = scaler->surprise;
    inputs[5].integer = position >= header->lags ? ONE : 0;
    inputs[6].integer = newest.known ? waves[0] : 0;
    inputs[7].integer = newest.known ? waves[1] : 0;
    inputs[8].integer = newest.known != GC_DATE ? 0 : cell >= 2 * GC_USUAL_SLOTS ? ONE : -ONE;
}

float gc_output(const gc_scaler *scaler, float output)
{
    const gc_header *header = scaler->model->header;
    return clamp(plus_product(scaler->origin, output, scaler->scale), header->lowest, header->highest);
}

static void inputs_as_floats(const gc_scaler *scaler, unsigned position, gc_word *inputs)
{
    for (unsigned i = 0; i < scaler->model->head.input.columns; i++)
        inputs[i].real = (float)inputs[i].integer * (1.0f / ONE);
    if (!scaler->model->recent) /* format 1 does not round its reading */
        inputs[0].real = gc_scaled(scaler->model->header, scaler->past->readings[position]);
}

/* A network at work, with the workspace in its parts. */
typedef struct {
    const gc_model *model;
    const gc_arithmetic *arithmetic;
    gc_word *state, *from_input, *from_hidden;
} network;

/* At the `first` position the state is all zeros, so one column of it gives the same sums as all. */
static void sum_stage(const network *net, const gc_stage *stage, const gc_word *inputs, const gc_word *state,
                      bool first)
{
    net->arithmetic->affine(&stage->input, inputs, stage->input.columns, net->from_input);
    net->arithmetic->affine(&stage->hidden, state, first ? 1 : stage->hidden.columns, net->from_hidden);
}

/* Feed one position's inputs through every layer, and return the last layer's state. */
static const gc_word *advance(const network *net, const gc_word *inputs, bool first)
{
    const gc_header *header = net->model->header;
    gc_word *state = net->state;
    for (unsigned layer = 0; layer < header->layers; layer++) {
        sum_stage(net, &net->model->layers[layer], inputs, state, first);
        net->arithmetic->cells[header->cell](net->from_input, net->from_hidden, state, header->units[layer]);
        inputs = state;
        state += gc_state_words(header, layer);
    }
    return inputs;
}

static float head_output(const network *net, unsigned row)
{
    return net->arithmetic->output(net->from_input[row], net->from_hidden[row]);
}

size_t gc_workspace_words(const gc_model *model)
{
    return model->state_words + 2u * model->widest_rows;
}

gc_status gc_forecast_quantiles(const gc_model *model, const gc_past *past, gc_word *workspace,
                                size_t workspace_words, float *medians, float *uppers)
{
    const gc_header *header = model->header;
    if (workspace_words < gc_workspace_words(model))
        return GC_SMALL_WORKSPACE;
    for (unsigned lag = 0; lag < header->lags; lag++)
        if (is_nan(past->readings[lag]))
            return GC_BAD_READING;

    const bool integer = header->kernel == GC_INTEGER, recent = model->recent != NULL;
    gc_word *sums = workspace + model->state_words, inputs[GC_MAX_INPUTS];
    const network net = {model, integer ? &gc_integer_arithmetic : &gc_float_arithmetic, workspace, sums,
                         sums + model->widest_rows};
    for (unsigned i = 0; i < model->state_words; i++)
        workspace[i].integer = 0; /* also 0.0f */
    gc_scaler scaler;
    gc_scaler_start(&scaler, model, past);

    /* Format 1 gives every step at the last reading. Format 2 runs on, and gives a step at each position. */
    for (unsigned position = 0, step = 0; step < header->horizon; position++) {
        gc_inputs(&scaler, position, inputs);
        if (!integer)
            inputs_as_floats(&scaler, position, inputs);
        const gc_word *state = advance(&net, inputs, !position);
        if (position + !recent < header->lags)
            continue;
        sum_stage(&net, &model->head, inputs, state, false);
        for (unsigned row = 0; row < (recent ? 1u : header->horizon); row++, step++) {
            const float median = medians[step] = gc_output(&scaler, head_output(&net, row));
            const float upper = recent ? gc_output(&scaler, head_output(&net, 1)) : median;
            if (uppers)
                uppers[step] = upper > median ? upper : median;
        }
    }
    return GC_OK;
}

gc_status gc_forecast(const gc_model *model, const float *readings, uint32_t second_of_day,
                      gc_word *workspace, size_t workspace_words, float *forecasts)
{
    const gc_past past = {readings, {second_of_day, 0, GC_NO_TIME}, NULL};
    return gc_forecast_quantiles(model, &past, workspace, workspace_words, forecasts, NULL);
}
