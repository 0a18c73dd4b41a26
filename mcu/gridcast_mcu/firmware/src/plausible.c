#include "plausible.h"

#include <float.h>

/* Multiples of what the series is known to reach. */
#define CODE_FACTOR 1.5f
#define JUMP_FACTOR 20.0f
#define ABSURD_FACTOR 1000.0f

/* A few last bits, since a feeder may have scaled a code in floats. */
#define CODE_TOLERANCE 4e-7f

static float larger(float left, float right)
{
    return left > right ? left : right;
}

/* The ends of a register's range and rows of nines, with up to three decimals. */
static bool is_code(float size)
{
    static const float codes[] = {999.0f,   9999.0f,  99999.0f, 999999.0f,     32766.0f,      32767.0f,
                                  32768.0f, 65534.0f, 65535.0f, 2147483647.0f, 4294967295.0f, FLT_MAX};
    for (unsigned i = 0; i < sizeof codes / sizeof *codes; i++)
        for (unsigned divisor = 1; divisor <= 1000; divisor *= 10) {
            const float code = codes[i] / (float)divisor;
            if (larger(size - code, code - size) <= CODE_TOLERANCE * code)
                return true;
        }
    return false;
}

bool gc_is_plausible(const gc_model *model, float reading, float *previous)
{
    const gc_header *header = model->header;
    const float sign = reading < 0.0f ? -1.0f : 1.0f, size = sign * reading;
    const float largest_trained = larger(header->centre, -header->centre) + header->half_range;
    /* How far the series goes on this side of zero. Any series may go as far as it does on the other. */
    const float trained = larger(sign * header->centre + header->half_range, largest_trained / JUMP_FACTOR);
    const float reach = larger(trained, sign * *previous);

    if (size > CODE_FACTOR * reach && is_code(size))
        return false;
    const bool absurd = size > ABSURD_FACTOR * largest_trained;
    if (!absurd)
        *previous = reading; /* even after a jump, so that the next reading can confirm a new level */
    return !model->recent || (!absurd && size <= JUMP_FACTOR * reach); /* fixed scaling saturates instead */
}
