/* The names that --counters takes. Used inside the program too, so nothing here allocates. */
#ifndef HP_COLLECTORS_COUNTERS_BACKEND_NAMES_H
#define HP_COLLECTORS_COUNTERS_BACKEND_NAMES_H

#include "runtime/base/error.h"
#include "runtime/format/tables/counters.h"

#include <linux/perf_event.h>
#include <stdbool.h>
#include <stddef.h>

/* How hprof-run hands the checked list, and the choice of PAPI, to every profiled process. */
#define HP_COUNTERS_VARIABLE "HPROF_INTERNAL_COUNTERS"
#define HP_PAPI_VARIABLE "HPROF_INTERNAL_PAPI"

#define HP_SDE_PREFIX "sde:::"

enum {
    HP_COUNTER_NAME_ROOM = 160
};

/* An event that the kernel knows on every processor, so that it needs no PAPI. */
struct hp_generic_event {
    const char *name, *alias; /* as the perf tool spells them; the second may be NULL */
    const char *preset;       /* PAPI's for the same event, or NULL */
    uint32_t type;
    uint64_t config;
    const char *description;
};

struct hp_named_set {
    const char *name, *members, *description;
};

/* A NULL name ends each of these. */
extern const struct hp_generic_event hp_generic_events[];
extern const struct hp_named_set hp_named_sets[];
extern const char *const hp_preset_names[];

/* Takes "page-faults", "perf::PAGE-FAULTS", "PERF_COUNT_SW_PAGE_FAULTS" or a preset, in any case.
 * NULL if it is no generic event. */
const struct hp_generic_event *hp_generic_find(const char *name);

/* To count it in user mode, which needs no privilege. */
struct perf_event_attr hp_generic_attributes(const struct hp_generic_event *event);

/* Whether it is spelled as the perf tool does, which asks for the kernel's event without PAPI. */
bool hp_counter_bypasses_papi(const char *name);

bool hp_counter_is_preset(const char *name);
bool hp_counter_is_sde(const char *name);

struct hp_counter_list {
    char names[HP_MAX_COUNTERS][HP_COUNTER_NAME_ROOM];
    size_t count;
};

/* Splits at commas and spaces, expands sets, corrects the case of known names and drops repeats. */
int hp_counter_list_parse(struct hp_counter_list *list, const char *text, struct hp_error *err);

#endif
