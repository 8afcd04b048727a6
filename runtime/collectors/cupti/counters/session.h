/* What the ways of measuring share: the mode, this rank's devices, and failure. */
#ifndef HP_CUPTI_COUNTERS_SESSION_H
#define HP_CUPTI_COUNTERS_SESSION_H

#include "runtime/collectors/cupti/collector.h"
#include "runtime/collectors/cupti/counters.h"
#include "runtime/collectors/cupti/counters/plan.h"
#include "runtime/format/tables/gpu_metrics.h"

enum hp_counter_mode {
    HP_COUNTERS_OFF,
    HP_COUNTERS_RANGES,
    HP_COUNTERS_PC,
    HP_COUNTERS_DEVICE
};

enum {
    HP_MAX_COUNTED_DEVICES = 64
};

/* It turns to HP_COUNTERS_OFF at the end, and after a failure. */
extern _Atomic enum hp_counter_mode hp_counter_mode;

struct hp_counted_device {
    struct hp_plan *plan; /* NULL for PC sampling */
    uint32_t number;
    bool tried, is_ours;
};

/* The context's device, or HP_NONE. */
uint32_t hp_session_number_of(CUcontext context);

/* NULL if it cannot be measured, or another rank measures it. */
struct hp_counted_device *hp_session_device(uint32_t number);

/* Tells the user in one line for the whole job, and the report on this rank. */
void hp_session_warn(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Ends the measuring. Tracing goes on. */
void hp_session_fail(const struct hp_error *err);

/* `texts` are the row's strings, and end with NULL. */
void hp_session_append(enum hp_side_id table, const void *row, size_t size,
                       const char *const *texts);

#endif
