/* What the parts of the CUDA collector share. They run inside the program, so they never exit, keep
 * errno and wait only for bounded times. */
#ifndef HP_COLLECTORS_CUDA_CUPTI_TRACER_H
#define HP_COLLECTORS_CUDA_CUPTI_TRACER_H

#include "runtime/collectors/cuda/plugin.h"
#include "runtime/probe/api.h"
#include "runtime/probe/heap.h"

/* True in a child forked after the start, which must neither call CUPTI nor record. */
extern bool hp_tracer_forked;

/* True once hprof's exit handler has run. Those of the program may still use CUDA. */
extern atomic_bool hp_tracer_exiting;

/* False if the collector is there only to see cudaProfilerStart and cudaProfilerStop. */
static inline bool hp_tracer_traces(void)
{
    return hp_api->setup->flags & HP_SETUP_TRACES_CUDA;
}

/* For a row of a collector table that covers the time from `begin` until now. */
static inline struct hp_row_head hp_tracer_head_since(uint64_t begin)
{
    return (struct hp_row_head){.begin = (int64_t)begin,
                                .end = (int64_t)hp_ticks_now(&hp_api->setup->clock),
                                .thread = HP_NONE,
                                .path = HP_NONE};
}

/* False outside --capture-range, --delay and --duration. */
bool hp_tracer_is_recording(void);

/* CUPTI registers exit handlers as it first uses each of its parts, and those would run before
 * hprof's and free what that reads. To be called after such a use; it acts once for each `done`, or
 * every time for NULL. */
void hp_tracer_register_exit_handler(atomic_flag *done);

void hp_tracer_add_metadata(const char *key, const char *value);
void hp_tracer_warn(const char *format, ...) __attribute__((format(printf, 1, 2)));

#endif
