#include "runtime/collectors/launch.h"

const struct hp_collector_launch hp_calls_launch = {
    .name = "calls",
    .trace_flag = HP_SETUP_TRACES_CALLS,
};
