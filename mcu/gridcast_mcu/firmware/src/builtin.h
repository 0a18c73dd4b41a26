/* What an export puts in builtin.c: the model that answers until another is pushed, and the RAM for it. */
#ifndef GC_BUILTIN_H
#define GC_BUILTIN_H

#include "runtime.h"

extern const uint32_t gc_builtin_model[];
extern const size_t gc_builtin_model_bytes;

extern gc_word gc_workspace[];
extern const size_t gc_workspace_length;

#endif
