#include "runtime/collectors/launch.h"

const struct hp_collector_launch hp_openmp_launch = {
    .name = "openmp",
    .trace_flag = HP_SETUP_TRACES_OPENMP,
};
