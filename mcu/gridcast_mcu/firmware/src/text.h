/* Words and numbers on the UART, without libc. Each parser takes a whole word or fails. */
#ifndef GC_TEXT_H
#define GC_TEXT_H

#include "runtime.h"

/* Cut the next word off a line. At the line's end the word is empty. */
const char *gc_next_word(char **line);

bool gc_same(const char *left, const char *right);

bool gc_parse_count(const char *word, uint32_t *count);

/* As -12.5 or 1.25e3. A magnitude beyond a float's becomes the largest float. */
bool gc_parse_real(const char *word, float *real);

/* HH:MM or HH:MM:SS. A date may come before, as 2026-03-02t, and an offset after: +HH:MM, -HH:MM or z. */
bool gc_parse_time(const char *word, gc_time *time);

/* Bytes in hexadecimal, as little-endian words. Returns how many, or 0. */
size_t gc_parse_hex(const char *word, uint32_t *words, size_t room);

void gc_put(const char *text);
void gc_put_count(uint32_t count);
void gc_put_hex(uint32_t word);

/* Nine significant digits, which tell any two floats apart. `real` must be finite. */
void gc_put_real(float real);

#endif
