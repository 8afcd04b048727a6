#include "runtime/format/tables/gpu.h"

#include "runtime/format/collector_table.h"

#include <math.h>

enum {
    ACTIVITY_GRAIN_MS = 10
};

/* Far above anything measured, and far enough below the types' limits for any sum of rows. */
static const double MAX_AMOUNT = 1e100;
static const uint64_t MAX_COUNT = (uint64_t)1 << 48;

#define KEY_UP_TO(row, member) (offsetof(struct row, member) - sizeof(struct hp_row_head))

static void fold_occupancy(void *into, const void *row)
{
    struct hp_occupancy_row *kept = into;
    const struct hp_occupancy_row *other = row;
    if (other->longest_ns <= kept->longest_ns)
        return;
    struct hp_row_head head = kept->head;
    *kept = *other;
    kept->head = head;
}

const struct hp_collector_table hp_occupancy_table = {
    .schema = HP_SCHEMA("gpu_occupancy", hp_occupancy_row),
    .fold = fold_occupancy,
    .key_size = KEY_UP_TO(hp_occupancy_row, multiprocessors),
    .grain_ms = HP_GRAIN_WHOLE_RUN,
    .kept_while_paused = true,
};

static void fold_value(void *into, const void *row)
{
    struct hp_kernel_value_row *sum = into;
    const struct hp_kernel_value_row *more = row;
    if (sum->count + more->count > MAX_COUNT || fabs(sum->sum + more->sum) > MAX_AMOUNT ||
        sum->weight + more->weight > MAX_AMOUNT)
        return;
    sum->count += more->count;
    sum->sum += more->sum;
    sum->weight += more->weight;
}

static bool value_is_valid(const void *row)
{
    const struct hp_kernel_value_row *value = row;
    return value->count && value->count <= MAX_COUNT && fabs(value->sum) <= MAX_AMOUNT &&
           value->weight <= MAX_AMOUNT && value->weight >= (value->kind == HP_VALUE_METRIC);
}

const struct hp_collector_table hp_kernel_value_table = {
    .schema = HP_SCHEMA("gpu_kernel_values", hp_kernel_value_row),
    .fold = fold_value,
    .key_size = KEY_UP_TO(hp_kernel_value_row, count),
    .grain_ms = HP_GRAIN_WHOLE_RUN,
    .kept_while_paused = true,
    .is_valid = value_is_valid,
};

const struct hp_gpu_track_name hp_gpu_tracks[HP_GPU_TRACKS] = {
    [HP_TRACK_ACTIVE] = {"SM active", "%"},
    [HP_TRACK_ISSUE] = {"SM issue", "%"},
    [HP_TRACK_TENSOR] = {"tensor", "%"},
    [HP_TRACK_DRAM_READ] = {"DRAM read", "B/s"},
    [HP_TRACK_DRAM_WRITE] = {"DRAM write", "B/s"},
    [HP_TRACK_PCIE_READ] = {"PCIe read", "B/s"},
    [HP_TRACK_PCIE_WRITE] = {"PCIe write", "B/s"},
    [HP_TRACK_NVLINK_RECEIVE] = {"NVLink in", "B/s"},
    [HP_TRACK_NVLINK_SEND] = {"NVLink out", "B/s"},
};

static double add_amounts(double a, double b)
{
    return a + b > MAX_AMOUNT ? MAX_AMOUNT : a + b;
}

static void fold_activity(void *into, const void *row)
{
    struct hp_gpu_activity_row *sum = into;
    const struct hp_gpu_activity_row *more = row;
    sum->samples += more->samples;
    sum->sampled_ns = add_amounts(sum->sampled_ns, more->sampled_ns);
    for (size_t i = 0; i < HP_GPU_TRACKS; i++)
        sum->amounts[i] = add_amounts(sum->amounts[i], more->amounts[i]);
}

static bool activity_is_valid(const void *row)
{
    const struct hp_gpu_activity_row *activity = row;
    for (size_t i = 0; i < HP_GPU_TRACKS; i++)
        if (activity->amounts[i] < 0 || activity->amounts[i] > MAX_AMOUNT)
            return false;
    return activity->sampled_ns >= 1 && activity->sampled_ns <= MAX_AMOUNT;
}

const struct hp_collector_table hp_gpu_activity_table = {
    .schema = HP_SCHEMA("gpu_activity", hp_gpu_activity_row),
    .fold = fold_activity,
    .key_size = KEY_UP_TO(hp_gpu_activity_row, samples),
    .grain_ms = ACTIVITY_GRAIN_MS,
    .kept_while_paused = true,
    .is_valid = activity_is_valid,
};
