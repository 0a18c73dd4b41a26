/* From readings to a kernel, and from its outputs back to physical units. */
#include "kernels.h"

static float clamp(float value, float lowest, float highest)
{
    return value < lowest ? lowest : value > highest ? highest : value;
}

float gc_scaled(const gc_header *header, float reading)
{
    return clamp((reading - header->centre) / header->half_range, -GC_HEADROOM, GC_HEADROOM);
}

float gc_physical(const gc_header *header, float scaled)
{
    /* Volatile, so that no compiler fuses the multiply and the add and changes the last bit. */
    volatile float offset = scaled * header->half_range;
    return clamp(header->centre + offset, header->lowest, header->highest);
}

/* A sine's shape from two parabolas. It is exact in integers, so training sees the very same inputs. */
static int32_t wave(uint32_t second)
{
    const uint32_t half_day = GC_DAY_SECONDS / 2, into = second % half_day;
    int32_t height = (int32_t)(into * (half_day - into) / (half_day * half_day / 4 / 8192));
    return second % GC_DAY_SECONDS < half_day ? height : -height;
}

void gc_clock(const gc_header *header, uint32_t second_of_day, unsigned lag, int32_t waves[2])
{
    uint32_t age = (header->lags - 1u - lag) * header->step_seconds % GC_DAY_SECONDS;
    uint32_t second = second_of_day % GC_DAY_SECONDS + GC_DAY_SECONDS - age;
    waves[0] = wave(second);
    waves[1] = wave(second + GC_DAY_SECONDS / 4);
}

size_t gc_workspace_words(const gc_model *model)
{
    return model->state_words + 2u * model->widest_rows;
}

gc_status gc_forecast(const gc_model *model, const float *readings, uint32_t second_of_day,
                      gc_word *workspace, size_t workspace_words, float *forecasts)
{
    const gc_header *header = model->header;
    if (workspace_words < gc_workspace_words(model))
        return GC_SMALL_WORKSPACE;
    for (unsigned lag = 0; lag < header->lags; lag++)
        if (readings[lag] != readings[lag])
            return GC_BAD_READING;

    gc_word *sums = workspace + model->state_words;
    const gc_scratch scratch = {workspace, sums, sums + model->widest_rows};
    for (unsigned i = 0; i < model->state_words; i++)
        workspace[i].integer = 0; /* also 0.0f */
    (header->kernel == GC_INTEGER ? gc_run_integer : gc_run_float)(model, readings, second_of_day, &scratch,
                                                                   forecasts);
    for (unsigned step = 0; step < header->horizon; step++)
        forecasts[step] = gc_physical(header, forecasts[step]);
    return GC_OK;
}
