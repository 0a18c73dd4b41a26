#include "store.h"

#include "builtin.h"
#include "hal.h"

/* The complement shows a seal that was half written. The built-in model's checksum ties the slot to this
 * firmware, so that flashing a new export is not undone by a model that was pushed to the old one. */
enum { GENERATION, COMPLEMENT, BUILTIN_CHECKSUM, SEAL_WORDS };
#define SEAL_BYTES (4u * SEAL_WORDS)

typedef uint32_t GC_IN_BLOB seal_word;

static const char no_update[] = "no update has begun";
static const char flash_failed[] = "the flash could not be written";

size_t gc_store_capacity(void)
{
    return gc_hal_slot_bytes() > SEAL_BYTES ? gc_hal_slot_bytes() - SEAL_BYTES : 0;
}

static gc_status open_to_run(gc_model *model, const void *blob, size_t available)
{
    gc_status status = gc_model_open(model, blob, available);
    return status == GC_OK && gc_workspace_words(model) > gc_workspace_length ? GC_SMALL_WORKSPACE : status;
}

static gc_status open_slot(gc_model *model, unsigned slot, size_t available)
{
    return open_to_run(model, gc_hal_slot(slot) + SEAL_BYTES, available);
}

/* 0 for a slot with no valid seal. */
static uint32_t generation_of(const gc_store *store, unsigned slot)
{
    if (!gc_store_capacity())
        return 0;
    const seal_word *seal = (const void *)gc_hal_slot(slot);
    bool sealed = seal[GENERATION] == ~seal[COMPLEMENT] && seal[BUILTIN_CHECKSUM] == store->builtin_checksum;
    return sealed ? seal[GENERATION] : 0;
}

static unsigned spare_slot(const gc_store *store)
{
    return store->slot == 0;
}

const char *gc_store_load(gc_store *store)
{
    store->expected = 0;
    store->builtin_checksum = gc_builtin_model[gc_builtin_model_bytes / 4 - 1];
    unsigned newest = generation_of(store, 1) > generation_of(store, 0);
    for (unsigned age = 0; age < 2; age++) {
        unsigned slot = newest ^ age;
        store->slot = (int)slot;
        store->generation = generation_of(store, slot);
        if (store->generation && open_slot(&store->model, slot, gc_store_capacity()) == GC_OK)
            return NULL;
    }
    store->slot = GC_BUILTIN;
    store->generation = 0;
    gc_status status = open_to_run(&store->model, gc_builtin_model, gc_builtin_model_bytes);
    return status == GC_OK ? NULL : gc_status_text(status);
}

const char *gc_store_begin(gc_store *store, size_t bytes)
{
    store->expected = store->received = 0;
    if (bytes == 0 || bytes % 4)
        return gc_status_text(GC_BAD_SIZE);
    if (bytes > gc_store_capacity())
        return "the model is larger than a slot";
    if (!gc_hal_erase(spare_slot(store)))
        return flash_failed;
    store->expected = bytes;
    return NULL;
}

const char *gc_store_append(gc_store *store, size_t offset, const uint32_t *words, size_t count)
{
    if (!store->expected)
        return no_update;
    if (offset != store->received)
        return "that is not the next offset";
    if (4 * count > store->expected - offset)
        return "that is more data than was announced";
    if (!gc_hal_write(spare_slot(store), SEAL_BYTES + offset, words, count)) {
        store->expected = 0;
        return flash_failed;
    }
    store->received += 4 * count;
    return NULL;
}

const char *gc_store_commit(gc_store *store)
{
    if (!store->expected)
        return no_update;
    if (store->received != store->expected)
        return "the update is incomplete";
    store->expected = 0;

    const unsigned slot = spare_slot(store);
    gc_model candidate;
    gc_status status = open_slot(&candidate, slot, store->received);
    if (status != GC_OK)
        return gc_status_text(status);

    const uint32_t generation = store->generation + 1;
    const uint32_t seal[SEAL_WORDS] = {generation, ~generation, store->builtin_checksum};
    gc_hal_write(slot, 0, seal, SEAL_WORDS);
    /* What the flash now holds decides, exactly as it will after a restart. */
    const char *problem = gc_store_load(store);
    return problem ? problem : store->slot == (int)slot ? NULL : flash_failed;
}
