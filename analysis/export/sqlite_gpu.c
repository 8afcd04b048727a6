/* A rank's GPU events, in Nsight Systems' tables and with its numbers for their kinds. */
#include "analysis/export/sqlite_database.h"
#include "runtime/format/tables/gpu.h"

#include <stdlib.h>

enum memory_kind {
    PAGEABLE = 0,
    PINNED = 1,
    DEVICE = 2,
    MANAGED = 4,
    UNKNOWN_MEMORY = 7
};

enum {
    UNKNOWN_SYNC = 0
};

struct gpu_writer {
    struct hp_database *database;
    const struct hp_rank_row *rank;
};

static enum memory_kind memory_of(const struct hp_gpu_row *row, enum memory_kind otherwise)
{
    if (row->flags & HP_GPU_MANAGED || row->kind == HP_GPU_MIGRATION)
        return MANAGED;
    if (row->flags & HP_GPU_PINNED)
        return PINNED;
    return row->flags & HP_GPU_PAGEABLE ? PAGEABLE : otherwise;
}

static void add_copy(struct hp_database *database, const struct hp_gpu_row *row)
{
    /* Rows of ENUM_CUDA_MEMCPY_OPER, for a copy and for a migration. */
    static const struct {
        int copy, migration;
        bool from_host, to_host;
    } directions[HP_GPU_DIRECTIONS] = {
        [HP_GPU_TO_DEVICE] = {1, 11, true, false},
        [HP_GPU_TO_HOST] = {2, 12, false, true},
        [HP_GPU_WITHIN_DEVICE] = {8, 13, false, false},
        [HP_GPU_BETWEEN_DEVICES] = {10, 13, false, false},
        [HP_GPU_WITHIN_HOST] = {9, 0, true, true},
    };
    bool migrates = row->kind == HP_GPU_MIGRATION;
    enum memory_kind host = memory_of(row, UNKNOWN_MEMORY), device = migrates ? MANAGED : DEVICE;
    if (row->direction == HP_GPU_NO_DIRECTION)
        device = UNKNOWN_MEMORY;
    HP_SQL_INTEGERS(database, HP_SQL_COPIES, (int64_t)row->bytes,
                    migrates ? directions[row->direction].migration
                             : directions[row->direction].copy,
                    directions[row->direction].from_host ? host : device,
                    directions[row->direction].to_host ? host : device);
}

static void add_kernel(struct hp_database *database, const struct hp_gpu_slice *work)
{
    const struct hp_run *run = database->export->run;
    const struct hp_gpu_row *row = &work->item.row;
    const char *full_name = hp_run_text(run, run->functions.items[work->slice.function].full_name);
    int64_t demangled = hp_sql_string(database, full_name);
    HP_SQL_INTEGERS(database, HP_SQL_KERNELS, demangled,
                    hp_sql_function(database, work->slice.function), row->registers, row->grid[0],
                    row->grid[1], row->grid[2], row->block[0], row->block[1], row->block[2],
                    row->static_shared_bytes, row->dynamic_shared_bytes,
                    row->local_bytes_per_thread, hp_sql_if(row->graph, row->graph));
}

static void add_work(void *context, const struct hp_gpu_slice *work)
{
    static const enum hp_sql_table_id tables[HP_GPU_KINDS] = {
        [HP_GPU_KERNEL] = HP_SQL_KERNELS,      [HP_GPU_COPY] = HP_SQL_COPIES,
        [HP_GPU_MEMSET] = HP_SQL_MEMSETS,      [HP_GPU_SYNC] = HP_SQL_SYNCS,
        [HP_GPU_MIGRATION] = HP_SQL_COPIES,    [HP_GPU_FAULT] = HP_SQL_FAULTS,
        [HP_GPU_ALLOCATE] = HP_SQL_GPU_MEMORY, [HP_GPU_FREE] = HP_SQL_GPU_MEMORY,
    };
    const struct gpu_writer *writer = context;
    struct hp_database *database = writer->database;
    const struct hp_gpu_row *row = &work->item.row;
    enum hp_sql_table_id table = tables[row->kind];
    if (!table)
        return;
    uint32_t thread = work->launch.id ? work->launch.thread : writer->rank->main_thread;
    HP_SQL_INTEGERS(database, table, work->slice.begin_ns, work->slice.end_ns,
                    hp_sql_if(work->gpu != HP_NONE, work->gpu), row->context, row->stream,
                    hp_sql_if(work->launch.id, (int64_t)work->launch.id),
                    hp_sql_global_pid(database->export->run, writer->rank, thread),
                    hp_sql_chain(database, work->item.node), !work->slice.began_earlier);
    if (table == HP_SQL_KERNELS)
        add_kernel(database, work);
    else if (table == HP_SQL_COPIES)
        add_copy(database, row);
    else if (table == HP_SQL_MEMSETS)
        HP_SQL_INTEGERS(database, table, (int64_t)row->bytes);
    else if (table == HP_SQL_SYNCS)
        HP_SQL_INTEGERS(database, table, UNKNOWN_SYNC);
    else
        HP_SQL_INTEGERS(database, table, (int64_t)row->address, (int64_t)row->bytes);
    if (table == HP_SQL_GPU_MEMORY)
        HP_SQL_INTEGERS(database, table, memory_of(row, DEVICE), row->kind == HP_GPU_FREE);
}

static void add_gpus(struct hp_database *database, const struct hp_rank_row *rank)
{
    const struct hp_run *run = database->export->run;
    for (size_t i = 0; i < run->activity.devices.count; i++) {
        const struct hp_run_device_row *device = &run->activity.devices.items[i];
        if (device->rank != rank->rank)
            continue;
        HP_SQL_INTEGERS(database, HP_SQL_GPUS, device->gpu);
        hp_sql_text(database, HP_SQL_GPUS, hp_run_text(run, device->name));
        hp_sql_text(database, HP_SQL_GPUS, hp_run_text(run, device->uuid));
        HP_SQL_INTEGERS(database, HP_SQL_GPUS, (int64_t)device->memory_bytes,
                        device->multiprocessors, device->capability_major,
                        device->capability_minor);
    }
}

void hp_sql_add_gpu_work(struct hp_database *database, struct hp_export_launches *launches,
                         const struct hp_rank_row *rank)
{
    add_gpus(database, rank);
    hp_gpu_slices_visit(launches, rank, add_work,
                        &(struct gpu_writer){.database = database, .rank = rank});
}

/* Nsight Systems gives the traffic as a share of its peak, so hprof's bytes have other names. */
void hp_sql_add_gpu_metric(struct hp_database *database, const struct hp_track_point *point)
{
    static const char *const shared_names[HP_GPU_TRACKS] = {
        [HP_TRACK_ACTIVE] = "SMs Active [Throughput %]",
        [HP_TRACK_ISSUE] = "SM Issue [Throughput %]",
        [HP_TRACK_TENSOR] = "Tensor Active [Throughput %]",
    };
    const char *shared = shared_names[point->metric];
    char *own = hp_format("%s [%s]", hp_gpu_tracks[point->metric].label, point->unit);
    HP_SQL_INTEGERS(database, HP_SQL_GPU_METRIC_NAMES, point->number, point->metric);
    hp_sql_text(database, HP_SQL_GPU_METRIC_NAMES, shared ? shared : own);
    free(own);
    HP_SQL_INTEGERS(database, HP_SQL_GPU_METRICS, point->ns, point->end_ns, point->number,
                    point->metric);
    hp_sql_real(database, HP_SQL_GPU_METRICS, point->value);
}
