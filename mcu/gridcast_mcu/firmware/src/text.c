#include "text.h"

#include <float.h>

#include "hal.h"

static bool is_digit(char c)
{
    return c >= '0' && c <= '9';
}

static bool skip(const char **text, char c)
{
    if (**text != c)
        return false;
    ++*text;
    return true;
}

static int take_sign(const char **text)
{
    if (skip(text, '-'))
        return -1;
    skip(text, '+');
    return 1;
}

static bool take_count(const char **text, uint32_t limit, uint32_t *count)
{
    if (!is_digit(**text))
        return false;
    for (*count = 0; is_digit(**text); ++*text) {
        *count = *count * 10 + (uint32_t)(**text - '0');
        if (*count > limit)
            return false;
    }
    return true;
}

static bool take_clock(const char **text, uint32_t *seconds)
{
    uint32_t hour, minute, second = 0;
    if (!take_count(text, 23, &hour) || !skip(text, ':') || !take_count(text, 59, &minute))
        return false;
    if (skip(text, ':') && !take_count(text, 59, &second))
        return false;
    *seconds = (hour * 60 + minute) * 60 + second;
    return true;
}

/* Days since 1970. Until 2099, every fourth year is a leap year. */
static bool take_date(const char **text, uint32_t *days)
{
    static const uint8_t lengths[] = {31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31};
    uint32_t year, month, day;
    if (!take_count(text, 2099, &year) || year < 1970 || !skip(text, '-') || !take_count(text, 12, &month) ||
        !month || !skip(text, '-'))
        return false;
    const bool leap = year % 4 == 0;
    if (!take_count(text, lengths[month - 1] + (leap && month == 2 ? 1u : 0u), &day) || !day)
        return false;
    *days = (year - 1970) * 365 + (year - 1969) / 4 + (leap && month > 2) + day - 1;
    while (--month)
        *days += lengths[month - 1];
    return skip(text, 't');
}

static double times_power_of_ten(double value, int exponent)
{
    double power = 1.0;
    for (int i = exponent < 0 ? -exponent : exponent; i > 0; i--)
        power *= 10.0;
    return exponent < 0 ? value / power : value * power;
}

const char *gc_next_word(char **line)
{
    while (**line == ' ')
        ++*line;
    const char *word = *line;
    while (**line && **line != ' ')
        ++*line;
    if (**line)
        *(*line)++ = 0;
    return word;
}

bool gc_same(const char *left, const char *right)
{
    while (*left && *left == *right)
        left++, right++;
    return *left == *right;
}

bool gc_parse_count(const char *word, uint32_t *count)
{
    return take_count(&word, 99999999, count) && !*word;
}

bool gc_parse_real(const char *word, float *real)
{
    const int sign = take_sign(&word);
    double value = 0.0;
    int digits = 0, exponent = 0;
    for (; is_digit(*word); digits++)
        value = value * 10.0 + (*word++ - '0');
    if (skip(&word, '.'))
        for (; is_digit(*word); digits++, exponent--)
            value = value * 10.0 + (*word++ - '0');
    if (skip(&word, 'e')) {
        const int direction = take_sign(&word);
        uint32_t power;
        if (!take_count(&word, 999, &power))
            return false;
        exponent += direction * (int)power;
    }
    if (!digits || *word)
        return false;
    if (value > 0.0)
        value = times_power_of_ten(value, exponent);
    const float magnitude = value > (double)FLT_MAX ? FLT_MAX : (float)value;
    *real = sign < 0 ? -magnitude : magnitude;
    return true;
}

bool gc_parse_time(const char *word, gc_time *time)
{
    uint32_t days, offset = 0;
    int sign = 1;
    const char *after_date = word;
    time->known = take_date(&after_date, &days) ? GC_DATE : GC_TIME_OF_DAY;
    if (time->known == GC_DATE)
        word = after_date;
    if (!take_clock(&word, &time->second))
        return false;
    if (time->known == GC_DATE)
        time->second += days * GC_DAY_SECONDS;
    if (*word == '+' || *word == '-') {
        sign = take_sign(&word);
        if (!take_clock(&word, &offset))
            return false;
    } else {
        skip(&word, 'z');
    }
    time->offset_minutes = (int16_t)(sign * (int32_t)offset / 60);
    return !*word;
}

size_t gc_parse_hex(const char *word, uint32_t *words, size_t room)
{
    size_t digits = 0;
    for (; *word; word++, digits++) {
        if (digits / 8 == room || !(is_digit(*word) || (*word >= 'a' && *word <= 'f')))
            return 0;
        const uint32_t nibble = (uint32_t)(is_digit(*word) ? *word - '0' : *word - 'a' + 10);
        const uint32_t so_far = digits % 8 ? words[digits / 8] : 0;
        words[digits / 8] = so_far | nibble << 4 * ((digits % 8) ^ 1);
    }
    return digits % 8 ? 0 : digits / 8;
}

void gc_put(const char *text)
{
    while (*text)
        gc_hal_send(*text++);
}

void gc_put_count(uint32_t count)
{
    uint32_t place = 1;
    while (count / place >= 10)
        place *= 10;
    for (; place; place /= 10)
        gc_hal_send((char)('0' + count / place % 10));
}

void gc_put_hex(uint32_t word)
{
    for (int shift = 28; shift >= 0; shift -= 4)
        gc_hal_send("0123456789abcdef"[word >> shift & 15]);
}

void gc_put_real(float real)
{
    if (real < 0.0f)
        gc_hal_send('-');
    double value = (double)(real < 0.0f ? -real : real);
    int leading = 8; /* the power of ten that the first of the nine digits stands for */
    for (; value >= 999999999.5; leading++)
        value /= 10.0;
    for (; value > 0.0 && value < 99999999.95; leading--)
        value *= 10.0;
    uint32_t rest = (uint32_t)(value + 0.5);
    if (!rest)
        leading = 0;

    for (int power = leading > 0 ? leading : 0; power >= 0 || rest; power--) {
        if (power == -1)
            gc_hal_send('.');
        if (power > leading) {
            gc_hal_send('0');
        } else {
            gc_hal_send((char)('0' + rest / 100000000));
            rest = rest % 100000000 * 10;
        }
    }
}
