#include "runtime/collectors/launch.h"

#include <string.h>

static const char *capture_range;

static int parse_range(const char *text, void *value, struct hp_error *err)
{
    size_t longest = sizeof hp_launch.setup.capture_range - 1;
    if (strlen(text) > longest)
        return hp_fail(err, "the name is too long; give the region one of at most %zu bytes",
                       longest);
    return hp_parse_text(text, value, err);
}

static const struct hp_option options[] = {
    {.name = "capture-range",
     .argument = "NAME",
     .help = "Record only in this NVTX range, or in cudaProfilerApi's",
     .parse = parse_range,
     .value = &capture_range},
    {0},
};

static int prepare(struct hp_error *err)
{
    (void)err;
    struct hp_setup *setup = &hp_launch.setup;
    if (!capture_range)
        return 0;
    hp_launch_describe("capture-range", capture_range);
    if (strcasecmp(capture_range, "cudaProfilerApi") == 0) {
        setup->flags |= HP_SETUP_PROFILER_RANGE;
    } else {
        setup->flags |= HP_SETUP_TRACES_NVTX;
        snprintf(setup->capture_range, sizeof setup->capture_range, "%s", capture_range);
    }
    return 0;
}

const struct hp_collector_launch hp_nvtx_launch = {
    .name = "nvtx",
    .trace_flag = HP_SETUP_TRACES_NVTX,
    .options = options,
    .prepare = prepare,
    .injection_variable = "NVTX_INJECTION64_PATH",
    .injection_flags = HP_SETUP_TRACES_NVTX,
};
