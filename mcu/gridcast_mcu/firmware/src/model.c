/* Opening a blob. Nothing in it is trusted until its size and range have been checked. */
#include "kernels.h"

#define MAGIC 0x4D4E4347u /* "GCNM" */
#define CHECKSUM_BYTES 4u

/* Within these limits no sum in the integer kernel can overflow, whatever the readings. */
#define MAX_ROW_SUM 65535
#define MAX_BIAS (INT32_C(1) << 28)
#define MIN_SHIFT 3u
#define MAX_SHIFT 30u

#define MAX_FLOAT_WEIGHT 4096.0f
#define MIN_SCALE 1e-16f

typedef struct {
    const uint8_t *next;
    size_t left;
} cursor;

/* CRC-32, as zlib computes it. */
uint32_t gc_crc32(const void *bytes, size_t count)
{
    const uint8_t *next = bytes;
    uint32_t crc = 0xFFFFFFFFu;
    while (count--) {
        crc ^= *next++;
        for (unsigned bit = 0; bit < 8; bit++)
            crc = (crc >> 1) ^ (crc & 1u ? 0xEDB88320u : 0u);
    }
    return ~crc;
}

/* False for NaN too. */
static bool within(float value, float limit)
{
    return value >= -limit && value <= limit;
}

static bool shape_is_valid(const gc_header *header)
{
    if (header->kernel > GC_FLOAT || header->cell > GC_LSTM || header->time_of_day > 1)
        return false;
    if (header->layers < 1 || header->layers > GC_MAX_LAYERS)
        return false;
    for (unsigned layer = 0; layer < header->layers; layer++)
        if (header->units[layer] < 1 || header->units[layer] > GC_MAX_UNITS)
            return false;
    return header->lags >= 1 && header->lags <= GC_MAX_LAGS && header->horizon >= 1 &&
           header->horizon <= GC_MAX_HORIZON;
}

static bool series_is_valid(const gc_header *header)
{
    for (size_t i = 0; i < sizeof header->target; i++)
        if (header->target[i] && (uint8_t)header->target[i] < ' ')
            return false;
    return header->target[sizeof header->target - 1] == 0 && header->step_seconds >= 1 &&
           header->step_seconds <= GC_MAX_STEP_SECONDS && header->max_gap <= GC_MAX_LAGS &&
           within(header->centre, GC_MAX_PHYSICAL) && within(header->half_range, GC_MAX_PHYSICAL) &&
           within(header->lowest, GC_MAX_PHYSICAL) && within(header->highest, GC_MAX_PHYSICAL) &&
           header->half_range > 0.0f && header->lowest <= header->highest;
}

static gc_status take_recent(cursor *at, gc_model *model)
{
    const gc_recent *recent = model->recent = (const void *)at->next;
    if (sizeof *recent > at->left)
        return GC_BAD_SIZE;
    at->next += sizeof *recent;
    at->left -= sizeof *recent;
    for (unsigned cell = 0; cell < GC_USUAL_CELLS; cell++)
        if (recent->usual_days[cell] > GC_MAX_PHYSICAL || recent->usual_days[cell] < -GC_MAX_PHYSICAL)
            return GC_BAD_HEADER;
    bool valid = recent->least_scale >= MIN_SCALE && recent->least_scale <= GC_MAX_PHYSICAL &&
                 recent->usual_rate >= 0.0f && recent->usual_rate <= 1.0f && !model->header->time_of_day;
    return valid ? GC_OK : GC_BAD_HEADER;
}

static bool integers_are_safe(const gc_affine *map)
{
    const gc_blob_i32 *bias = map->bias;
    const gc_blob_i16 *weights = map->weights;
    for (unsigned row = 0; row < map->rows; row++) {
        int32_t sum = 0;
        for (unsigned column = 0; column < map->columns; column++) {
            int32_t weight = weights[column * map->rows + row];
            sum += weight < 0 ? -weight : weight;
        }
        if (sum > MAX_ROW_SUM || bias[row] > MAX_BIAS || bias[row] < -MAX_BIAS)
            return false;
    }
    return true;
}

static bool floats_are_safe(const gc_affine *map)
{
    const gc_blob_f32 *values = map->bias; /* the weights follow */
    for (unsigned i = 0; i < map->rows * (map->columns + 1u); i++)
        if (!within(values[i], MAX_FLOAT_WEIGHT))
            return false;
    return true;
}

/* A map is its shift, its biases and its weights, padded to a whole word. */
static gc_status take_affine(cursor *at, bool integer, unsigned rows, unsigned columns, gc_affine *map)
{
    size_t weight_words = integer ? (rows * columns + 1) / 2 : rows * columns;
    size_t bytes = 4 * (1 + rows + weight_words);
    if (bytes > at->left)
        return GC_BAD_SIZE;
    const gc_blob_u32 *words = (const void *)at->next;
    at->next += bytes;
    at->left -= bytes;

    map->shift = (uint8_t)words[0];
    map->bias = words + 1;
    map->weights = words + 1 + rows;
    map->rows = (uint8_t)rows;
    map->columns = (uint8_t)columns;
    bool safe = integer ? words[0] >= MIN_SHIFT && words[0] <= MAX_SHIFT && integers_are_safe(map)
                        : floats_are_safe(map);
    return safe ? GC_OK : GC_BAD_WEIGHTS;
}

static gc_status take_stage(cursor *at, gc_model *model, unsigned rows, unsigned inputs, unsigned units,
                            gc_stage *stage)
{
    bool integer = model->header->kernel == GC_INTEGER;
    if (rows > model->widest_rows)
        model->widest_rows = (uint16_t)rows;
    gc_status status = take_affine(at, integer, rows, inputs, &stage->input);
    return status != GC_OK ? status : take_affine(at, integer, rows, units, &stage->hidden);
}

static gc_status take_weights(gc_model *model)
{
    static const uint8_t gates[] = {[GC_RNN] = 1, [GC_GRU] = 3, [GC_LSTM] = 4};
    const gc_header *header = model->header;
    cursor at = {(const uint8_t *)(header + 1), header->size - sizeof *header - CHECKSUM_BYTES};
    model->recent = NULL;
    gc_status status = header->version > 1 ? take_recent(&at, model) : GC_OK;
    if (status != GC_OK)
        return status;

    unsigned inputs = model->recent ? GC_MAX_INPUTS : header->time_of_day ? 3 : 1, below = inputs;
    model->state_words = model->widest_rows = 0;
    for (unsigned layer = 0; layer < header->layers; layer++) {
        unsigned units = header->units[layer];
        status = take_stage(&at, model, gates[header->cell] * units, below, units, &model->layers[layer]);
        if (status != GC_OK)
            return status;
        model->state_words = (uint16_t)(model->state_words + gc_state_words(header, layer));
        below = units;
    }
    status = take_stage(&at, model, model->recent ? 2 : header->horizon, inputs, below, &model->head);
    return status == GC_OK && at.left ? GC_BAD_SIZE : status;
}

gc_status gc_model_open(gc_model *model, const void *blob, size_t available)
{
    if ((uintptr_t)blob % 4)
        return GC_MISALIGNED;
    if (available < sizeof(gc_header) + CHECKSUM_BYTES)
        return GC_BAD_SIZE;
    const gc_header *header = model->header = blob;
    if (header->magic != MAGIC || header->version == 0)
        return GC_NOT_A_MODEL;
    if (header->version > GC_FORMAT_VERSION)
        return GC_NEWER_FORMAT;
    if (header->size > available || header->size < sizeof *header + CHECKSUM_BYTES || header->size % 4)
        return GC_BAD_SIZE;
    model->checksum = ((const gc_blob_u32 *)blob)[header->size / 4 - 1];
    if (gc_crc32(blob, header->size - CHECKSUM_BYTES) != model->checksum)
        return GC_BAD_CHECKSUM;
    if (!shape_is_valid(header) || !series_is_valid(header))
        return GC_BAD_HEADER;
    return take_weights(model);
}

const char *gc_status_text(gc_status status)
{
    static const char *const texts[] = {
        [GC_OK] = "ok",
        [GC_NOT_A_MODEL] = "not a gridcast model",
        [GC_NEWER_FORMAT] = "the model's format is newer than this firmware",
        [GC_BAD_SIZE] = "the model's size is wrong",
        [GC_BAD_CHECKSUM] = "the model's checksum is wrong",
        [GC_BAD_HEADER] = "the model's shape or scaling is out of range",
        [GC_BAD_WEIGHTS] = "the model's weights are out of range",
        [GC_MISALIGNED] = "the model is not aligned to 4 bytes",
        [GC_SMALL_WORKSPACE] = "the model needs more RAM than was set aside",
        [GC_BAD_READING] = "a reading is not a number",
    };
    return texts[status];
}
