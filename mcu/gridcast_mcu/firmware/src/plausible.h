/* Telling a measurement from a meter's "no value" code or a glitch. */
#ifndef GC_PLAUSIBLE_H
#define GC_PLAUSIBLE_H

#include "runtime.h"

/* Say whether a reading can be a measurement of the model's series. README.md gives the rules.
 * `previous` starts at 0, and carries from call to call the last reading that might have been one. */
bool gc_is_plausible(const gc_model *model, float reading, float *previous);

#endif
