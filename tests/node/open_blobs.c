/* Opens each length-prefixed blob on standard input, forecasts with it if it opens, and prints the status.
 * Every buffer has exactly the promised size, so that the sanitizers see any step outside it. */
#include <float.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "runtime.h"

static void forecast_extremes(const gc_model *model)
{
    const gc_header *header = model->header;
    const float extremes[] = {INFINITY, -FLT_MAX, header->centre, 1e-45f};
    size_t words = gc_workspace_words(model);
    gc_word *workspace = malloc(words * sizeof *workspace);
    float *readings = malloc(header->lags * sizeof *readings);
    float *forecasts = malloc(header->horizon * sizeof *forecasts);

    for (unsigned pattern = 0; pattern < 3; pattern++) {
        for (unsigned lag = 0; lag < header->lags; lag++)
            readings[lag] = extremes[pattern < 2 ? pattern : lag % 4];
        const gc_past past = {readings, {UINT32_MAX - pattern, 0, (uint8_t)pattern},
                              model->recent ? model->recent->usual_days : NULL};
        if (gc_forecast_quantiles(model, &past, workspace, words, forecasts, NULL) != GC_OK)
            abort();
        for (unsigned step = 0; step < header->horizon; step++)
            if (!(forecasts[step] >= header->lowest && forecasts[step] <= header->highest))
                abort();
    }
    if (gc_forecast(model, readings, 0, workspace, words - 1, forecasts) != GC_SMALL_WORKSPACE)
        abort();
    readings[0] = NAN;
    if (gc_forecast(model, readings, 0, workspace, words, forecasts) != GC_BAD_READING)
        abort();
    free(workspace);
    free(readings);
    free(forecasts);
}

int main(void)
{
    for (uint32_t size; fread(&size, sizeof size, 1, stdin) == 1;) {
        void *blob = malloc(size);
        gc_model model;
        if (fread(blob, 1, size, stdin) != size)
            return 1;
        gc_status status = gc_model_open(&model, blob, size);
        if (status == GC_OK)
            forecast_extremes(&model);
        puts(gc_status_text(status));
        free(blob);
    }
    return 0;
}
