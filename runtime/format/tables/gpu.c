#include "runtime/format/tables/gpu.h"

#include "runtime/format/collector_table.h"

#include <math.h>

enum {
    ACTIVITY_GRAIN_MS = 10,
    MAX_RESIDENT = 1 << 16, /* warps or blocks, on a multiprocessor */
};

/* Far above anything measured, and far enough below the types' limits for any sum of rows. */
static const double MAX_AMOUNT = 1e100;
static const uint64_t MAX_COUNT = (uint64_t)1 << 48;

#define KEY_UP_TO(row, member) (offsetof(struct row, member) - sizeof(struct hp_side_head))

static void fold_occupancy(void *into, const void *row)
{
    struct hp_occupancy_row *kept = into;
    const struct hp_occupancy_row *other = row;
    if (other->longest_ns <= kept->longest_ns)
        return;
    struct hp_side_head head = kept->head;
    *kept = *other;
    kept->head = head;
}

static bool occupancy_is_valid(const void *row)
{
    const struct hp_occupancy_row *own = row;
    return own->block_threads && own->multiprocessors && own->most_warps && own->blocks &&
           own->most_warps <= MAX_RESIDENT && own->blocks <= MAX_RESIDENT &&
           own->grid_blocks <= INT64_MAX;
}

static const struct hp_field occupancy_fields[] = {
    HP_SIDE_HEAD_FIELDS,
    HP_FIELD(hp_occupancy_row, kernel, HP_U32),
    HP_FIELD(hp_occupancy_row, device, HP_U32),
    HP_FIELD(hp_occupancy_row, block_threads, HP_U32),
    HP_FIELD(hp_occupancy_row, registers, HP_U32),
    HP_FIELD(hp_occupancy_row, shared_bytes, HP_U32),
    HP_FIELD(hp_occupancy_row, multiprocessors, HP_U32),
    HP_FIELD(hp_occupancy_row, most_warps, HP_U32),
    HP_FIELD(hp_occupancy_row, blocks, HP_U32),
    HP_FIELD(hp_occupancy_row, limits, HP_U32),
    HP_FIELD(hp_occupancy_row, longest_ns, HP_U64),
    HP_FIELD(hp_occupancy_row, grid_blocks, HP_U64),
    {0},
};

const struct hp_side_table hp_occupancy_table = {
    .schema = {"gpu_occupancy", sizeof(struct hp_occupancy_row), occupancy_fields},
    .strings = {offsetof(struct hp_occupancy_row, kernel)},
    .fold = fold_occupancy,
    .key_size = KEY_UP_TO(hp_occupancy_row, multiprocessors),
    .grain_ms = HP_SIDE_TIMELESS,
    .unmuted = true,
    .is_valid = occupancy_is_valid,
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
    return value->kind < HP_VALUE_KINDS && value->count && value->count <= MAX_COUNT &&
           fabs(value->sum) <= MAX_AMOUNT && value->weight <= MAX_AMOUNT &&
           value->weight >= (value->kind == HP_VALUE_METRIC);
}

static const struct hp_field value_fields[] = {
    HP_SIDE_HEAD_FIELDS,
    HP_FIELD(hp_kernel_value_row, kernel, HP_U32),
    HP_FIELD(hp_kernel_value_row, name, HP_U32),
    HP_FIELD(hp_kernel_value_row, unit, HP_U32),
    HP_FIELD(hp_kernel_value_row, file, HP_U32),
    HP_FIELD(hp_kernel_value_row, line, HP_U32),
    HP_FIELD(hp_kernel_value_row, kind, HP_U32),
    HP_FIELD(hp_kernel_value_row, count, HP_U64),
    HP_FIELD(hp_kernel_value_row, sum, HP_F64),
    HP_FIELD(hp_kernel_value_row, weight, HP_F64),
    {0},
};

const struct hp_side_table hp_kernel_value_table = {
    .schema = {"gpu_kernel_values", sizeof(struct hp_kernel_value_row), value_fields},
    .strings = {offsetof(struct hp_kernel_value_row, kernel),
                offsetof(struct hp_kernel_value_row, name),
                offsetof(struct hp_kernel_value_row, unit),
                offsetof(struct hp_kernel_value_row, file)},
    .fold = fold_value,
    .key_size = KEY_UP_TO(hp_kernel_value_row, count),
    .grain_ms = HP_SIDE_TIMELESS,
    .unmuted = true,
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

#define TRACK_FIELD(name, track) HP_FIELD_AS(name, hp_gpu_activity_row, amounts[track], HP_F64)

static const struct hp_field activity_fields[] = {
    HP_SIDE_HEAD_FIELDS,
    HP_FIELD(hp_gpu_activity_row, device, HP_U32),
    HP_FIELD(hp_gpu_activity_row, samples, HP_U32),
    HP_FIELD(hp_gpu_activity_row, sampled_ns, HP_F64),
    TRACK_FIELD("active_ns", HP_TRACK_ACTIVE),
    TRACK_FIELD("issue_ns", HP_TRACK_ISSUE),
    TRACK_FIELD("tensor_ns", HP_TRACK_TENSOR),
    TRACK_FIELD("dram_read", HP_TRACK_DRAM_READ),
    TRACK_FIELD("dram_written", HP_TRACK_DRAM_WRITE),
    TRACK_FIELD("pcie_read", HP_TRACK_PCIE_READ),
    TRACK_FIELD("pcie_written", HP_TRACK_PCIE_WRITE),
    TRACK_FIELD("nvlink_received", HP_TRACK_NVLINK_RECEIVE),
    TRACK_FIELD("nvlink_sent", HP_TRACK_NVLINK_SEND),
    {0},
};

const struct hp_side_table hp_gpu_activity_table = {
    .schema = {"gpu_activity", sizeof(struct hp_gpu_activity_row), activity_fields},
    .fold = fold_activity,
    .key_size = KEY_UP_TO(hp_gpu_activity_row, samples),
    .grain_ms = ACTIVITY_GRAIN_MS,
    .unmuted = true,
    .is_valid = activity_is_valid,
};
