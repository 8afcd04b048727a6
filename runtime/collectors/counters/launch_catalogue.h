/* All the events that this node has names for. `papi` may be NULL throughout. */
#ifndef HP_COLLECTORS_COUNTERS_LAUNCH_CATALOGUE_H
#define HP_COLLECTORS_COUNTERS_LAUNCH_CATALOGUE_H

#include "runtime/collectors/counters/backend/papi.h"

/* Fails, with the nearest names, unless `name` is an event here or could be one elsewhere. */
int hp_counter_catalogue_check(const struct hp_papi *papi, const char *name, struct hp_error *err);

/* Returns 0 if this node can count the event, and otherwise an errno. */
int hp_counter_catalogue_try(const struct hp_papi *papi, const char *name);

/* To standard output. `no_papi` says why there is none. */
void hp_counter_catalogue_print(const struct hp_papi *papi, const char *no_papi);

#endif
