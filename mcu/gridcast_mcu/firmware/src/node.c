/* The node's protocol: one line in, one line out. README.md describes it. */
#include "builtin.h"
#include "hal.h"
#include "store.h"
#include "text.h"
#include "window.h"

#define PROTOCOL_VERSION 1
#define DATA_WORDS 16
#define LINE_LENGTH 159
#define CONTROL_C 3
#define DELETE 127

static gc_store store;
static gc_window window;
static float forecasts[GC_MAX_HORIZON];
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

static const char *put_forecast(const gc_header *header)
{
    const float *readings = window.readings + GC_MAX_LAGS - header->lags;
    gc_status status = gc_forecast(&store.model, readings, window.second_of_day, gc_workspace,
                                   gc_workspace_length, forecasts);
    if (status != GC_OK)
        return gc_status_text(status);
    gc_put("forecast");
    for (unsigned step = 0; step < header->horizon; step++) {
        gc_put(" ");
        gc_put_real(forecasts[step]);
    }
    if (window.gap)
        gc_put(" held");
    for (unsigned lag = 0; lag < header->lags; lag++) {
        float scaled = gc_scaled(header, readings[lag]);
        if (scaled <= -GC_HEADROOM || scaled >= GC_HEADROOM) {
            gc_put(" saturated");
            break;
        }
    }
    return NULL;
}

static const char *on_reading(const char *value, const char *time)
{
    const gc_header *header = store.model.header;
    const bool missing = gc_same(value, "missing") || gc_same(value, "nan");
    float reading;
    if (!missing && !gc_parse_real(value, &reading))
        return "a reading is a number with a decimal point, as 12.5, or the word missing";
    if (*time) {
        uint32_t second_of_day;
        int32_t offset_seconds;
        if (!gc_parse_time(time, &second_of_day, &offset_seconds))
            return "a time is written as 14:15 or 14:15:00+02:00";
        if (!gc_window_expect(&window, header, second_of_day, offset_seconds))
            return "that step already has a reading";
    } else if (header->time_of_day && !window.timed) {
        return "this model needs the local time, as in: reading 12.5 14:15";
    }
    gc_window_add(&window, header, missing ? NULL : &reading);
    if (window.count >= header->lags)
        return put_forecast(header);
    put_field("wait ", header->lags - window.count);
    return NULL;
}

static const char *on_info(const char *first, const char *second)
{
    static const char *const cells[] = {[GC_RNN] = "rnn", [GC_GRU] = "gru", [GC_LSTM] = "lstm"};
    const gc_header *header = store.model.header;
    (void)first, (void)second;
    put_field("info protocol=", PROTOCOL_VERSION);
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
    gc_put("help reading VALUE|missing [HH:MM]; clear; info; ping [WORD]; "
           "begin BYTES; data OFFSET HEX; commit");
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
    gc_window_clear(&window);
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
    const gc_header *before = store.model.header; /* its slot stays intact until the next update */
    (void)first, (void)second;
    const char *problem = gc_store_commit(&store);
    const gc_header *after = store.model.header;
    /* A retrained model carries on from the readings so far. A model of another series cannot. */
    if (before->step_seconds != after->step_seconds || !gc_same(before->target, after->target))
        gc_window_clear(&window);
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
    gc_window_clear(&window);
    start_problem = gc_store_load(&store);
    if (!start_problem)
        gc_put("ready gridcast node; try help");
    end_reply(start_problem);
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
