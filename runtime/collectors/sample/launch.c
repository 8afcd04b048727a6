#include "runtime/collectors/launch.h"

enum {
    MAX_SAMPLES_PER_SECOND = 10000 /* a sample can cost 30 us in a virtual machine */
};

static int parse_rate(const char *text, void *value, struct hp_error *err)
{
    static const struct hp_unit units[] = {{"", 1}, {"Hz", 1}, {"k", 1e3}, {"kHz", 1e3}, {0}};
    double rate;
    if (!hp_read_quantity(text, units, &rate) || rate > MAX_SAMPLES_PER_SECOND ||
        (rate > 0 && rate < 1))
        return hp_fail(err, "'%s' is not a rate; give 1 to %d Hz, or 0 for no samples", text,
                       MAX_SAMPLES_PER_SECOND);
    *(uint32_t *)value = (uint32_t)(rate + 0.5);
    return 0;
}

static const struct hp_option options[] = {
    {.name = "sample-rate",
     .argument = "HZ",
     .fallback = "200",
     .help = "Stack samples per CPU second; 0 for none",
     .parse = parse_rate,
     .value = &hp_launch.setup.sample_rate},
    {0},
};

const struct hp_collector_launch hp_sample_launch = {
    .name = "sample",
    .options = options,
};
