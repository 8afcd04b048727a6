/* hprof-run's own options. Those of a collector are in its launch.c. */
#ifndef HP_LAUNCH_SETTINGS_H
#define HP_LAUNCH_SETTINGS_H

#include "runtime/base/options.h"
#include "runtime/base/rank_set.h"

enum hp_clock_choice {
    HP_CLOCK_AUTO,
    HP_CLOCK_TSC,
    HP_CLOCK_MONOTONIC
};

struct hp_settings {
    const char *output, *label;
    uint32_t trace_flags, mode_flags, mpi_flags; /* enum hp_setup_flag */
    enum hp_clock_choice clock;
    struct hp_rank_set ranks;
    int64_t delay_ns, duration_ns;
    uint64_t max_size, max_run_size;
    bool clock_sync, stats, status;
};

extern struct hp_settings hp_settings;
extern const struct hp_command hp_run_command;

/* The options that shape a recording, spelled one way, so that the merge can tell if ranks were
 * given different ones. The caller frees it. */
char *hp_settings_describe(const struct hp_settings *settings);

#endif
