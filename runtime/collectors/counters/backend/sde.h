/* PAPI's software-defined events, which live in the program's own libsde. Reading one takes that
 * library's lock and may call the program back, so a signal handler has to know more about it than
 * PAPI tells. */
#ifndef HP_COLLECTORS_COUNTERS_BACKEND_SDE_H
#define HP_COLLECTORS_COUNTERS_BACKEND_SDE_H

#include <stdbool.h>
#include <stdint.h>

/* False if the program has no libsde. */
bool hp_sde_find(const char *name, uint32_t *id);

/* An address within libsde's code, or 0. */
uintptr_t hp_sde_code(void);

/* These two take no lock. False once the program has unregistered it. */
bool hp_sde_exists(uint32_t id);

/* Whether it is a number in memory, rather than a callback, a group or a recorder. */
bool hp_sde_is_plain(uint32_t id);

#endif
