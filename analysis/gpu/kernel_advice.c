#include "analysis/gpu/kernel_advice.h"

#include "analysis/text/strbuf.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* ---- Figures -------------------------------------------------------------------------------- */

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
    return 100 * (double)resident_warps(row) / row->max_warps;
}

double hp_kernel_waves(const struct hp_kernel *kernel)
{
    const struct hp_occupancy_row *row = kernel->occupancy;
    return (double)kernel->grid_blocks / ((double)row->blocks * row->multiprocessors);
}

bool hp_occupancy_is_limited_by(const struct hp_occupancy_row *row, enum hp_occupancy_limit limit)
{
    return row->limits[limit] == row->blocks && resident_warps(row) < row->max_warps;
}

/* Blocks may be too small for the number that fit, or too large to divide the warps evenly. */
struct hp_short_text hp_occupancy_limiter(const struct hp_occupancy_row *row)
{
    bool registers = hp_occupancy_is_limited_by(row, HP_LIMIT_REGISTERS);
    bool shared = hp_occupancy_is_limited_by(row, HP_LIMIT_SHARED_MEMORY);
    bool size = hp_occupancy_is_limited_by(row, HP_LIMIT_BLOCKS) ||
                hp_occupancy_is_limited_by(row, HP_LIMIT_WARPS);
    return hp_format_short("%s%s%s%s%s", registers ? "registers" : "",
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

const char *hp_kernel_bound_name(enum hp_kernel_bound bound)
{
    static const char *const names[] = {[HP_BOUND_COMPUTE] = "compute",
                                        [HP_BOUND_MEMORY] = "memory",
                                        [HP_BOUND_BOTH] = "compute and memory",
                                        [HP_BOUND_LATENCY] = "latency"};
    return names[bound];
}

/* ---- Advice --------------------------------------------------------------------------------- */

static const double LOW_OCCUPANCY_PERCENT = 50;
static const double MIN_PART_ACHIEVED = 0.7; /* of the theoretical occupancy */
static const double FEW_WAVES = 4, THIN_TAIL = 0.5;
static const double POOR_COALESCING_PERCENT = 60, NOTABLE_CONFLICTS = 0.1;
static const double FEW_THREADS = 24, NOTABLE_STALL = 0.25, UNEVEN_RANKS = 1.1;

static const struct reason {
    const char *name, *meaning, *fix;
} reasons[] = {
    {"long_scoreboard", "waits for global or local memory",
     "load values earlier or several at once, and keep those that are used again in registers or "
     "shared memory"},
    {"short_scoreboard", "waits for shared memory or a special function",
     "remove bank conflicts, and keep such values in registers"},
    {"barrier", "waits for its block at a barrier",
     "even out the warps' work before __syncthreads, or use smaller blocks"},
    {"membar", "waits at a memory fence", "use fewer fences, or narrower ones"},
    {"wait", "waits for the result of its last instruction",
     "give each thread independent work, as by unrolling"},
    {"math_pipe_throttle", "waits for a busy arithmetic pipeline",
     "use cheaper instructions or a lower precision"},
    {"lg_throttle", "finds the queue for global and local memory full",
     "make fewer and wider accesses, and check for spilled registers"},
    {"mio_throttle", "finds the queue for shared memory and special functions full",
     "make fewer and wider accesses to shared memory"},
    {"tex_throttle", "finds the texture queue full", "make fewer and wider texture fetches"},
    {"no_instruction", "waits for its next instruction",
     "unroll and inline less, or give each block more work"},
    {"no_instructions", "waits for its next instruction",
     "unroll and inline less, or give each block more work"},
    {"branch_resolving", "waits for a branch's target", "branch less"},
    {"imc_miss", "waits for constant memory", "read fewer constants, and the same ones in a warp"},
    {"drain", "waits for its stores before it exits", "coalesce the last stores"},
    {"gmma", "waits for tensor cores", NULL},
    {"dispatch_stall", "is held back by the dispatcher", NULL},
    {"sleeping", "sleeps or yields", NULL},
    {"misc", "waits for other reasons", NULL},
    {"not_selected", "is ready, but another warp issues", NULL},
    {"selected", "issues an instruction", NULL},
};

static const struct reason *find_reason(const char *name)
{
    for (size_t i = 0; i < HP_COUNT_OF(reasons); i++)
        if (strcmp(reasons[i].name, name) == 0)
            return &reasons[i];
    return NULL;
}

const char *hp_stall_meaning(const char *reason)
{
    const struct reason *known = find_reason(reason);
    return known ? known->meaning : NULL;
}

/* The label of the largest of some metrics, or NULL if none was measured. */
static const char *busiest(const struct hp_kernel *kernel, const enum hp_metric_id *ids,
                           size_t count, enum hp_metric_id *found)
{
    const char *label = NULL;
    double most = -INFINITY;
    for (size_t i = 0; i < count; i++) {
        if (hp_kernel_value(kernel, ids[i]) > most) {
            most = hp_kernel_value(kernel, ids[i]);
            *found = ids[i];
            label = hp_metrics[ids[i]].label;
        }
    }
    return label;
}

static char *verdict_without_counters(const struct hp_kernel *kernel)
{
    if (kernel->communicates)
        return hp_strdup("It communicates, so most of its time may be spent waiting for other "
                         "ranks. Such kernels are never replayed.");
    if (kernel->lines.count)
        return hp_strdup("PC samples show where its warps wait, but not how busy the device is; "
                         "--gpu-metrics full tells whether compute, memory or latency bounds it.");
    return hp_strdup("Whether compute, memory or latency bounds it is not known; record it with "
                     "'hprof-run --gpu-metrics full'.");
}

char *hp_kernel_verdict(const struct hp_kernel *kernel)
{
    struct hp_kernel_load load = hp_kernel_load_of(kernel);
    if (load.bound == HP_BOUND_UNKNOWN)
        return verdict_without_counters(kernel);
    bool unsure = load.bound == HP_BOUND_LATENCY && !load.sees_caches;
    return hp_format(
        "It is %sbound by %s: it uses %.0f%% of the peak of %s and %.0f%% of that of "
        "the arithmetic units%s.%s",
        unsure ? "probably " : "", hp_kernel_bound_name(load.bound), load.memory_percent,
        load.sees_caches ? "the memory system" : "DRAM", load.compute_percent,
        load.bound == HP_BOUND_LATENCY ? ", so its warps mostly wait" : "",
        unsure ? " The caches could also be the limit; --gpu-metrics full measures them." : "");
}

static void advise_on_grid(struct hp_kernel_advice *advice, const struct hp_kernel *kernel)
{
    double waves = hp_kernel_waves(kernel), tail = waves - floor(waves);
    if (hp_kernel_has_small_grid(kernel))
        *HP_PUSH(*advice) = hp_format(
            "Its grid has %s for %u multiprocessors, so the others idle; launch more and smaller "
            "blocks, or other work in a second stream.",
            hp_format_count(kernel->grid_blocks, "block").text, kernel->occupancy->multiprocessors);
    else if (waves > 1 && waves < FEW_WAVES && tail > 0 && tail < THIN_TAIL)
        *HP_PUSH(*advice) = hp_format(
            "Its grid makes %.2f waves, and the last fills only %.0f%% of the device; choose a "
            "multiple of %s.",
            waves, 100 * tail,
            hp_format_count(
                (uint64_t)kernel->occupancy->blocks * kernel->occupancy->multiprocessors, "block")
                .text);
}

/* More warps help only a kernel that waits. */
static void advise_on_occupancy(struct hp_kernel_advice *advice, const struct hp_kernel *kernel)
{
    const struct hp_occupancy_row *row = kernel->occupancy;
    double percent = hp_occupancy_percent(row),
           achieved = hp_kernel_value(kernel, HP_METRIC_OCCUPANCY);
    if (percent <= LOW_OCCUPANCY_PERCENT) {
        const char *fix = hp_occupancy_is_limited_by(row, HP_LIMIT_REGISTERS)
                              ? "cap the registers with __launch_bounds__"
                          : hp_occupancy_is_limited_by(row, HP_LIMIT_SHARED_MEMORY)
                              ? "use less shared memory for each thread"
                              : "try 128 or 256 threads in a block";
        *HP_PUSH(*advice) = hp_format("Its occupancy cannot pass %.3g%% (limited by %s), which "
                                      "leaves few warps to hide waits; %s.",
                                      percent, hp_occupancy_limiter(row).text, fix);
    }
    if (achieved < MIN_PART_ACHIEVED * percent && hp_kernel_waves(kernel) >= 1)
        *HP_PUSH(*advice) =
            hp_format("It achieves an occupancy of %.0f%% of a possible %.0f%%; even "
                      "out the work of its warps and blocks.",
                      achieved, percent);
}

static void advise_on_accesses(struct hp_kernel_advice *advice, const struct hp_kernel *kernel)
{
    const struct {
        enum hp_metric_id id;
        const char *noun;
    } accesses[] = {{HP_METRIC_LOADS_USED, "loads"}, {HP_METRIC_STORES_USED, "stores"}};
    for (size_t i = 0; i < HP_COUNT_OF(accesses); i++) {
        double used = hp_kernel_value(kernel, accesses[i].id);
        if (used > 0 && used < POOR_COALESCING_PERCENT)
            *HP_PUSH(*advice) = hp_format("Its %s use %.0f%% of the bytes that they move; have "
                                          "neighbouring threads touch neighbouring addresses.",
                                          accesses[i].noun, used);
    }
    double conflicts = hp_kernel_value(kernel, HP_METRIC_CONFLICTS) /
                       hp_kernel_value(kernel, HP_METRIC_SHARED_ACCESSES);
    if (isfinite(conflicts) && conflicts > NOTABLE_CONFLICTS)
        *HP_PUSH(*advice) = hp_format("Bank conflicts cause %.0f%% of its accesses to shared "
                                      "memory; pad the rows of its arrays by one element.",
                                      100 * conflicts);
}

static void advise_on_memory(struct hp_kernel_advice *advice, const struct hp_kernel *kernel)
{
    static const enum hp_metric_id levels[] = {HP_METRIC_DRAM_BUSY, HP_METRIC_L2_BUSY,
                                               HP_METRIC_L1_BUSY};
    enum hp_metric_id level;
    if (!busiest(kernel, levels, HP_COUNT_OF(levels), &level))
        return;
    *HP_PUSH(*advice) = hp_strdup(
        level == HP_METRIC_DRAM_BUSY
            ? "DRAM is the busiest level, so move fewer bytes: fuse it with the kernels next to "
              "it, "
              "work in tiles that stay in the caches, or store smaller types."
        : level == HP_METRIC_L2_BUSY
            ? "L2 is the busiest level; keep values that a block uses again in shared memory."
            : "L1 is the busiest level; make fewer and wider accesses, and keep values in "
              "registers.");
}

static void advise_on_compute(struct hp_kernel_advice *advice, const struct hp_kernel *kernel)
{
    static const enum hp_metric_id pipelines[] = {HP_METRIC_FP64, HP_METRIC_FMA, HP_METRIC_TENSOR,
                                                  HP_METRIC_ALU,  HP_METRIC_XU,  HP_METRIC_LSU};
    static const char *const fixes[HP_METRIC_COUNT] = {
        [HP_METRIC_FP64] = "do less arithmetic, or use float where its precision will do",
        [HP_METRIC_FMA] = "do less arithmetic, or move products of matrices to tensor cores",
        [HP_METRIC_TENSOR] = "only fewer products or a smaller type can make it much faster",
        [HP_METRIC_ALU] = "simplify its index arithmetic, and use 32-bit indices",
        [HP_METRIC_XU] = "use fewer divisions, roots, conversions and transcendental functions",
        [HP_METRIC_LSU] = "make fewer and wider accesses",
    };
    enum hp_metric_id id;
    const char *label = busiest(kernel, pipelines, HP_COUNT_OF(pipelines), &id);
    /* Otherwise the limit is the issue of instructions, or a pipeline that was not measured. */
    if (label && hp_kernel_value(kernel, id) >= hp_kernel_load_of(kernel).compute_percent / 2)
        *HP_PUSH(*advice) = hp_format("The %s is the busiest, at %.0f%%; %s.", label,
                                      hp_kernel_value(kernel, id), fixes[id]);
    else
        *HP_PUSH(*advice) = hp_strdup("It is limited by the number of its instructions; move what "
                                      "does not change out of its loops.");
}

static void advise_on_stalls(struct hp_kernel_advice *advice, const struct hp_kernel *kernel)
{
    for (size_t i = 0; i < kernel->stalls.count; i++) {
        const struct hp_stall *stall = &kernel->stalls.items[i];
        const struct reason *reason = find_reason(stall->reason);
        if (!reason || !reason->fix || stall->amount < NOTABLE_STALL * kernel->stalls.total)
            continue;
        *HP_PUSH(*advice) = hp_format("For %.0f%% of the time a warp %s (%s); %s.",
                                      100 * stall->amount / kernel->stalls.total, reason->meaning,
                                      reason->name, reason->fix);
    }
}

void hp_kernel_advice_init(struct hp_kernel_advice *advice, const struct hp_kernel *kernel)
{
    *advice = (struct hp_kernel_advice){0};
    if (kernel->communicates)
        return;
    enum hp_kernel_bound bound = hp_kernel_load_of(kernel).bound;
    bool may_wait = bound == HP_BOUND_LATENCY || bound == HP_BOUND_UNKNOWN;
    if (kernel->occupancy)
        advise_on_grid(advice, kernel);
    if (bound != HP_BOUND_COMPUTE)
        advise_on_accesses(advice, kernel);
    if (bound == HP_BOUND_MEMORY || bound == HP_BOUND_BOTH)
        advise_on_memory(advice, kernel);
    if (bound == HP_BOUND_COMPUTE || bound == HP_BOUND_BOTH)
        advise_on_compute(advice, kernel);
    if (may_wait)
        advise_on_stalls(advice, kernel);
    if (may_wait && kernel->occupancy)
        advise_on_occupancy(advice, kernel);
    double threads = hp_kernel_value(kernel, HP_METRIC_WARP_THREADS);
    if (threads > 0 && threads < FEW_THREADS)
        *HP_PUSH(*advice) =
            hp_format("Only %.0f of a warp's %d threads are active on average; have "
                      "neighbouring threads take the same branches.",
                      threads, HP_WARP_THREADS);
    const struct hp_extremes *means = &kernel->rank_means;
    if (means->min > 0 && means->max > UNEVEN_RANKS * means->min)
        *HP_PUSH(*advice) = hp_format("A launch takes %.2f times as long on rank %d as on rank %d; "
                                      "compare their work, and whether they share a GPU.",
                                      means->max / means->min, means->max_rank, means->min_rank);
}

void hp_kernel_advice_deinit(struct hp_kernel_advice *advice)
{
    for (size_t i = 0; i < advice->count; i++)
        free(advice->items[i]);
    free(advice->items);
}
