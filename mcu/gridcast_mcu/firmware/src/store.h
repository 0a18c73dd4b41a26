/* The model in force, and its replacement through two slots of flash.
 *
 * An update goes to the slot that is not in use. It counts only once the whole blob has been read back
 * and checked, and a seal has been written in front of it. Power may fail at any point.
 */
#ifndef GC_STORE_H
#define GC_STORE_H

#include "runtime.h"

#define GC_BUILTIN (-1)

typedef struct {
    gc_model model;
    int slot; /* 0, 1 or GC_BUILTIN */
    uint32_t generation, builtin_checksum;
    size_t expected, received; /* bytes of the update under way; `expected` is 0 when there is none */
} gc_store;

/* The largest blob that a slot takes. */
size_t gc_store_capacity(void);

/* Each of these returns NULL, or what went wrong. */
const char *gc_store_load(gc_store *store);
const char *gc_store_begin(gc_store *store, size_t bytes);
const char *gc_store_append(gc_store *store, size_t offset, const uint32_t *words, size_t count);
const char *gc_store_commit(gc_store *store);

#endif
