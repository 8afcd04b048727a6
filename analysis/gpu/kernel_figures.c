#include "analysis/gpu/kernel_figures.h"

#include <math.h>

/* A kernel that uses less than this of every unit's peak spends its time waiting. */
static const double BUSY_PERCENT = 60;
static const double BALANCED_POINTS = 10;
static const double SCHEDULERS = 4; /* of a multiprocessor; each issues one instruction a cycle */

static uint64_t resident_warps(const struct hp_occupancy_row *row)
{
    return ((uint64_t)row->block_threads + HP_WARP_THREADS - 1) / HP_WARP_THREADS * row->blocks;
}

double hp_occupancy_percent(const struct hp_occupancy_row *row)
{
    return 100 * (double)resident_warps(row) / row->most_warps;
}

double hp_kernel_waves(const struct hp_kernel *kernel)
{
    const struct hp_occupancy_row *row = kernel->occupancy;
    return (double)kernel->grid_blocks / ((double)row->blocks * row->multiprocessors);
}

bool hp_occupancy_is_limited_by(const struct hp_occupancy_row *row, enum hp_occupancy_limit limit)
{
    return row->limits[limit] == row->blocks && resident_warps(row) < row->most_warps;
}

/* Blocks may be too small for the number that fit, or too large to divide the warps evenly. */
struct hp_phrase hp_occupancy_limiter(const struct hp_occupancy_row *row)
{
    bool registers = hp_occupancy_is_limited_by(row, HP_LIMIT_REGISTERS);
    bool shared = hp_occupancy_is_limited_by(row, HP_LIMIT_SHARED_MEMORY);
    bool size = hp_occupancy_is_limited_by(row, HP_LIMIT_BLOCKS) ||
                hp_occupancy_is_limited_by(row, HP_LIMIT_WARPS);
    return hp_phrase_format("%s%s%s%s%s", registers ? "registers" : "",
                            registers && shared ? ", " : "", shared ? "shared memory" : "",
                            (registers || shared) && size ? ", " : "", size ? "block size" : "");
}

static double dram_bytes(const struct hp_kernel *kernel)
{
    return hp_kernel_value(kernel, HP_METRIC_DRAM_READ) +
           hp_kernel_value(kernel, HP_METRIC_DRAM_WRITTEN);
}

static double per_second(const struct hp_kernel *kernel, double amount)
{
    double ns = hp_kernel_value(kernel, HP_METRIC_DURATION);
    return ns > 0 ? amount / ns * 1e9 : NAN;
}

double hp_kernel_dram_rate(const struct hp_kernel *kernel)
{
    return per_second(kernel, dram_bytes(kernel));
}

bool hp_kernel_roofline(const struct hp_kernel *kernel, enum hp_precision precision,
                        struct hp_roofline *roofline)
{
    static const struct {
        const char *name;
        enum hp_metric_id add, multiply, fused, peak;
    } precisions[HP_PRECISIONS] = {
        {"FP64", HP_METRIC_FP64_ADD, HP_METRIC_FP64_MUL, HP_METRIC_FP64_FMA, HP_METRIC_FP64_PEAK},
        {"FP32", HP_METRIC_FP32_ADD, HP_METRIC_FP32_MUL, HP_METRIC_FP32_FMA, HP_METRIC_FP32_PEAK},
    };
    __typeof__(&precisions[0]) own = &precisions[precision];
    *roofline = (struct hp_roofline){
        .precision = own->name,
        .flops = hp_kernel_value(kernel, own->add) + hp_kernel_value(kernel, own->multiply) +
                 2 * hp_kernel_value(kernel, own->fused),
        .bytes = dram_bytes(kernel),
        .peak_flop_rate =
            2 * hp_kernel_value(kernel, own->peak) * hp_kernel_value(kernel, HP_METRIC_CLOCK),
        .peak_byte_rate = hp_kernel_value(kernel, HP_METRIC_DRAM_PEAK) *
                          hp_kernel_value(kernel, HP_METRIC_DRAM_CLOCK),
    };
    roofline->flop_rate = per_second(kernel, roofline->flops);
    if (!(roofline->flop_rate > 0 && roofline->bytes >= 0 && roofline->peak_flop_rate > 0 &&
          roofline->peak_byte_rate > 0))
        return false;
    roofline->flop_per_byte = roofline->bytes > 0 ? roofline->flops / roofline->bytes : NAN;
    double roof =
        fmin(roofline->peak_flop_rate, roofline->flop_per_byte * roofline->peak_byte_rate);
    roofline->memory_is_roof = roof < roofline->peak_flop_rate;
    roofline->percent_of_roof = 100 * roofline->flop_rate / roof;
    return true;
}

struct hp_kernel_load hp_kernel_load_of(const struct hp_kernel *kernel)
{
    struct hp_kernel_load load = {.compute_percent =
                                      hp_kernel_value(kernel, HP_METRIC_COMPUTE_BUSY),
                                  .memory_percent = hp_kernel_value(kernel, HP_METRIC_MEMORY_BUSY)};
    load.sees_caches = !isnan(load.memory_percent);
    if (!load.sees_caches)
        load.memory_percent = hp_kernel_value(kernel, HP_METRIC_DRAM_BUSY);
    /* One idle pipeline says nothing of the others, but their instructions must all be issued. */
    if (isnan(load.compute_percent) && !isnan(hp_kernel_value(kernel, HP_METRIC_IPC)) &&
        !isnan(hp_kernel_value(kernel, HP_METRIC_FP64)))
        load.compute_percent = fmax(100 * hp_kernel_value(kernel, HP_METRIC_IPC) / SCHEDULERS,
                                    fmax(hp_kernel_value(kernel, HP_METRIC_FP64),
                                         hp_kernel_value(kernel, HP_METRIC_TENSOR)));
    if (isnan(load.compute_percent) || isnan(load.memory_percent))
        load.bound = HP_BOUND_UNKNOWN;
    else if (fmax(load.compute_percent, load.memory_percent) < BUSY_PERCENT)
        load.bound = HP_BOUND_LATENCY;
    else if (fabs(load.compute_percent - load.memory_percent) < BALANCED_POINTS)
        load.bound = HP_BOUND_BOTH;
    else
        load.bound =
            load.compute_percent > load.memory_percent ? HP_BOUND_COMPUTE : HP_BOUND_MEMORY;
    return load;
}

const char *hp_bound_name(enum hp_bound bound)
{
    static const char *const names[] = {[HP_BOUND_COMPUTE] = "compute",
                                        [HP_BOUND_MEMORY] = "memory",
                                        [HP_BOUND_BOTH] = "compute and memory",
                                        [HP_BOUND_LATENCY] = "latency"};
    return names[bound];
}
