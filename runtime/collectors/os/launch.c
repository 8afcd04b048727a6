#include "runtime/collectors/launch.h"

static const struct hp_option options[] = {
    {.name = "osrt-threshold",
     .argument = "S",
     .fallback = "100us",
     .help = "Trace OS calls and OpenMP waits from this length",
     .parse = hp_parse_run_duration,
     .value = &hp_launch.setup.threshold_ns},
    {0},
};

const struct hp_collector_launch hp_os_launch = {
    .name = "osrt",
    .trace_flag = HP_SETUP_TRACES_OS,
    .options = options,
};
