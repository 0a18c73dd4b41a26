/* The node's protocol: one line in, one line out. README.md describes it. */
#include "hal.h"
#include "monitor.h"
#include "store.h"
#include "text.h"

#define PROTOCOL_VERSION 1
#define DATA_WORDS 16
#define LINE_LENGTH 159
#define CONTROL_C 3
#define DELETE 127

static gc_store store;
static gc_monitor monitor;
static const char *start_problem;

static char line[LINE_LENGTH + 1];
static size_t line_length;
static const char *line_problem;

/* A command takes up to two words. It writes its reply, or returns what went wrong. */
typedef const char *command(const char *first, const char *second);

static const char *acknowledge(const char *problem)
{
    if (!problem)
        gc_put("ok");
    return problem;
}

static void put_field(const char *name, uint32_t value)
{
    gc_put(name);
    gc_put_count(value);
}

static void put_reals(const char *name, const char *separator, const float *reals, unsigned count)
{
    for (unsigned i = 0; i < count; i++) {
        gc_put(i ? separator : name);
        gc_put_real(reals[i]);
    }
}

/* As Unix time, if it has a date. */
static void put_time(const char *name, gc_time time)
{
    if (time.known == GC_DATE)
        put_field(name, time.second - 60u * (uint32_t)time.offset_minutes);
}

static bool is_saturated(const gc_header *header)
{
    for (unsigned lag = GC_MAX_LAGS - header->lags; lag < GC_MAX_LAGS && !store.model.recent; lag++) {
        float scaled = gc_scaled(header, monitor.window.readings[lag]);
        if (scaled <= -GC_HEADROOM || scaled >= GC_HEADROOM)
            return true;
    }
    return false;
}

/* The word missing, or what a program prints for a float that is no number. */
static bool is_missing(const char *word)
{
    const char *bare = word + (*word == '-' || *word == '+');
    return gc_same(word, "missing") || gc_same(bare, "nan") || gc_same(bare, "inf") || gc_same(bare, "infinity");
}

static const char *on_reading(const char *value, const char *time)
{
    const gc_header *header = store.model.header;
    const bool missing = is_missing(value);
    float reading;
    gc_time start = {0, 0, GC_NO_TIME};
    if (!missing && !gc_parse_real(value, &reading))
        return "a reading is a number with a decimal point, as 12.5, or the word missing";
    if (*time && !gc_parse_time(time, &start))
        return "a time is written as 14:15, 14:15:00+02:00 or 2026-06-02T14:15+02:00";
    const char *problem = gc_monitor_read(&monitor, missing ? NULL : &reading, start);
    if (problem)
        return problem;

    if (monitor.window.count < header->lags) {
        put_field("wait ", header->lags - monitor.window.count);
    } else {
        put_reals("forecast ", " ", monitor.medians, header->horizon);
        gc_put(monitor.window.gap ? " held" : "");
        gc_put(is_saturated(header) ? " saturated" : "");
    }
    gc_put(monitor.warning >= GC_WARNING_SOON ? " peak" : "");
    return NULL;
}

static const char *on_status(const char *first, const char *second)
{
    static const char *const warnings[] = {"off", "unknown", "none", "soon", "now"};
    const gc_header *header = store.model.header;
    (void)first, (void)second;
    gc_put("status warning=");
    gc_put(warnings[monitor.warning]);
    if (monitor.warning >= GC_WARNING_NONE) {
        put_reals(" demand=", "", &monitor.peak.demand, 1);
        put_field(" starts_in=", monitor.peak.starts_in);
    }
    if (monitor.warning != GC_WARNING_OFF) {
        put_reals(" cap=", "", &monitor.settings.cap.kw, 1);
        put_field(" minutes=", monitor.settings.cap.interval_seconds / 60);
    }
    put_field(" pulses=", monitor.settings.pulses_per_kwh);
    put_field(" ignored=", monitor.window.ignored);
    put_time(" clock=", monitor.meter.clock);
    put_time(" newest=", monitor.window.newest);
    if (monitor.window.count)
        gc_put(monitor.from_meter ? " source=meter" : " source=uart");
    if (monitor.window.count >= header->lags) {
        put_reals(" median=", ",", monitor.medians, header->horizon);
        put_reals(" upper=", ",", monitor.uppers, header->horizon);
    }
    return NULL;
}

static const char *on_cap(const char *kw, const char *interval)
{
    gc_cap cap = {0.0f, 0};
    uint32_t minutes;
    if (!gc_same(kw, "off") || *interval) {
        if (!gc_parse_real(kw, &cap.kw) || cap.kw < 0.0f || !gc_parse_count(interval, &minutes))
            return "cap takes kW and the billing interval in minutes, as: cap 120.5 15; or the word off";
        if (!minutes || GC_DAY_SECONDS / 60 % minutes)
            return "the billing interval must divide a day";
        cap.interval_seconds = 60 * minutes;
        if (cap.interval_seconds > GC_MAX_LAGS * store.model.header->step_seconds)
            return "the billing interval is longer than 96 of the model's steps";
    }
    return acknowledge(gc_monitor_configure(&monitor, cap, monitor.settings.pulses_per_kwh));
}

static const char *on_pulses(const char *rate, const char *second)
{
    uint32_t pulses_per_kwh;
    (void)second;
    if (!gc_parse_count(rate, &pulses_per_kwh))
        return "pulses takes the meter's whole pulses for each kWh, or 0 if none is wired";
    return acknowledge(gc_monitor_configure(&monitor, monitor.settings.cap, pulses_per_kwh));
}

static const char *on_time(const char *time, const char *second)
{
    gc_time now;
    (void)second;
    if (!gc_parse_time(time, &now) || now.known != GC_DATE)
        return "time takes the local date and time, as 2026-06-02T14:17:05+02:00";
    gc_monitor_set_clock(&monitor, now);
    return acknowledge(NULL);
}

static const char *on_info(const char *first, const char *second)
{
    static const char *const cells[] = {[GC_RNN] = "rnn", [GC_GRU] = "gru", [GC_LSTM] = "lstm"};
    const gc_header *header = store.model.header;
    (void)first, (void)second;
    put_field("info protocol=", PROTOCOL_VERSION);
    put_field(" newest_format=", GC_FORMAT_VERSION);
    gc_put(" cell=");
    gc_put(cells[header->cell]);
    for (unsigned layer = 0; layer < header->layers; layer++)
        put_field(layer ? "," : " units=", header->units[layer]);
    gc_put(header->kernel == GC_INTEGER ? " kernel=integer" : " kernel=float");
    put_field(" lags=", header->lags);
    put_field(" horizon=", header->horizon);
    put_field(" time_of_day=", header->time_of_day);
    put_field(" step_seconds=", header->step_seconds);
    gc_put(" checksum=");
    gc_put_hex(store.model.checksum);
    gc_put(store.slot == GC_BUILTIN ? " slot=builtin" : store.slot ? " slot=1" : " slot=0");
    put_field(" slot_bytes=", (uint32_t)gc_store_capacity());
    gc_put(" target="); /* last, since it may hold spaces */
    gc_put(header->target);
    return NULL;
}

static const char *on_help(const char *first, const char *second)
{
    (void)first, (void)second;
    gc_put("help reading VALUE|missing [TIME]; status; cap KW MINUTES|off; time TIME; pulses PER_KWH; "
           "clear; info; ping [WORD]; begin BYTES; data OFFSET HEX; commit");
    return NULL;
}

static const char *on_ping(const char *word, const char *second)
{
    (void)second;
    gc_put(*word ? "pong " : "pong");
    gc_put(word);
    return NULL;
}

static const char *on_clear(const char *first, const char *second)
{
    (void)first, (void)second;
    gc_monitor_clear(&monitor);
    return acknowledge(NULL);
}

static const char *on_begin(const char *size, const char *second)
{
    uint32_t bytes;
    (void)second;
    if (!gc_parse_count(size, &bytes))
        return "begin takes the model's size in bytes";
    return acknowledge(gc_store_begin(&store, bytes));
}

static const char *on_data(const char *position, const char *hex)
{
    uint32_t offset, words[DATA_WORDS];
    size_t count = gc_parse_hex(hex, words, DATA_WORDS);
    if (!gc_parse_count(position, &offset) || !count)
        return "data takes an offset, and up to 64 bytes in hexadecimal, in fours";
    return acknowledge(gc_store_append(&store, offset, words, count));
}

static const char *on_commit(const char *first, const char *second)
{
    const uint32_t before = store.model.checksum;
    (void)first, (void)second;
    const char *problem = gc_store_commit(&store);
    if (store.model.checksum != before)
        gc_monitor_adopt(&monitor, &store.model);
    return acknowledge(problem);
}

static const char *obey(const char *name, char *rest)
{
    static const struct {
        const char *name;
        command *run;
        unsigned most_words;
    } commands[] = {
        {"reading", on_reading, 2}, {"clear", on_clear, 0}, {"info", on_info, 0}, {"help", on_help, 0},
        {"ping", on_ping, 1},       {"begin", on_begin, 1}, {"data", on_data, 2}, {"commit", on_commit, 0},
        {"status", on_status, 0},   {"cap", on_cap, 2},     {"time", on_time, 1}, {"pulses", on_pulses, 1},
    };
    const char *words[3];
    for (unsigned i = 0; i < 3; i++)
        words[i] = gc_next_word(&rest);
    for (size_t i = 0; i < sizeof commands / sizeof *commands; i++)
        if (gc_same(name, commands[i].name))
            return *words[commands[i].most_words] ? "too many words; try help"
                                                  : commands[i].run(words[0], words[1]);
    return "unknown command; try help";
}

static void end_reply(const char *problem)
{
    if (problem) {
        gc_put("error ");
        gc_put(problem);
    }
    gc_put("\r\n");
}

static void forget_line(void)
{
    line_length = 0;
    line_problem = NULL;
}

static void finish_line(void)
{
    char *rest = line;
    line[line_length] = 0;
    const char *name = gc_next_word(&rest);
    if (line_problem)
        end_reply(line_problem);
    else if (*name)
        end_reply(start_problem ? start_problem : obey(name, rest));
    forget_line();
}

void gc_node_start(void)
{
    forget_line();
    start_problem = gc_store_load(&store);
    if (!start_problem) {
        gc_monitor_adopt(&monitor, &store.model);
        gc_put("ready gridcast node; try help");
    }
    end_reply(start_problem);
}

void gc_node_tick(uint32_t milliseconds, uint32_t pulses)
{
    if (!start_problem)
        gc_monitor_tick(&monitor, milliseconds, pulses);
}

void gc_node_receive(char byte)
{
    const uint8_t code = byte == '\t' ? ' ' : (uint8_t)byte;
    if (code == '\r' || code == '\n')
        finish_line();
    else if (code == CONTROL_C)
        forget_line();
    else if (code == '\b' || code == DELETE)
        line_length -= line_length > 0;
    else if (code < ' ' || code > '~')
        line_problem = "the line is garbled; check the baud rate";
    else if (line_length == LINE_LENGTH)
        line_problem = "the line is too long";
    else
        line[line_length++] = (char)(code >= 'A' && code <= 'Z' ? code - 'A' + 'a' : code);
}
