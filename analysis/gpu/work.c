#include "analysis/gpu/work.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

size_t hp_group_of(struct hp_map *groups, uint64_t key)
{
    uint64_t *number = hp_map_at(groups, key);
    if (!*number)
        *number = groups->count;
    return (size_t)(*number - 1);
}

int64_t hp_durations_total(const struct hp_durations *time)
{
    return time->timed || time->ns ? time->ns : HP_UNKNOWN;
}

int64_t hp_durations_mean(const struct hp_durations *time)
{
    return time->timed ? (int64_t)(((uint64_t)time->whole_ns + time->timed / 2) / time->timed)
                       : HP_UNKNOWN;
}

int64_t hp_durations_min(const struct hp_durations *time)
{
    return time->timed && !time->summed ? time->min_ns : HP_UNKNOWN;
}

int64_t hp_durations_max(const struct hp_durations *time)
{
    return time->timed && !time->summed ? time->max_ns : HP_UNKNOWN;
}

static void add_work(struct hp_work_row *sum, const struct hp_work_row *row)
{
    if (sum->shape.grid[0] && row->shape.grid[0] &&
        memcmp(&sum->shape, &row->shape, sizeof row->shape) != 0)
        sum->flags |= HP_WORK_VARIES;
    if (!sum->shape.grid[0] || (row->shape.grid[0] && row->time.max_ns > sum->time.max_ns))
        sum->shape = row->shape;
    hp_durations_add(&sum->time, &row->time);
    sum->flags |= row->flags;
    sum->bytes += row->bytes;
    sum->timed_bytes += row->timed_bytes;
    sum->shifted += row->shifted;
    sum->tiny += row->tiny;
    sum->delayed += row->delayed;
    hp_ns_add(&sum->delay_ns, row->delay_ns);
    sum->max_delay_ns = HP_MAX(sum->max_delay_ns, row->max_delay_ns);
}

void hp_work_sums_init(struct hp_work_sums *sums, const struct hp_query *query, unsigned kinds)
{
    *sums = (struct hp_work_sums){0};
    struct hp_map groups = {0};
    for (size_t i = 0; i < query->run.activity.gpu_work.count; i++) {
        const struct hp_work_row *row = &query->run.activity.gpu_work.items[i];
        if (!(kinds >> row->kind & 1))
            continue;
        uint32_t memory =
            row->kind == HP_GPU_KERNEL ? 0 : row->flags & (HP_GPU_MEMORY_FLAGS | HP_WORK_SUMMED);
        uint64_t key = (uint64_t)hp_node_function(query, row->node) << 32 | row->library;
        size_t group = hp_group_of(&groups, hp_hash_mix(hp_hash_mix(0, key), memory));
        if (group == sums->all.count)
            *HP_PUSH(sums->all) = *row;
        else
            add_work(&sums->all.items[group], row);
    }
    for (size_t i = 0; i < sums->all.count; i++)
        hp_order_add(&sums->by_time, i, sums->all.items[i].time.ns,
                     (int64_t)sums->all.items[i].time.count);
    hp_order_sort(&sums->by_time);
    hp_map_deinit(&groups);
}

void hp_work_sums_deinit(struct hp_work_sums *sums)
{
    free(sums->all.items);
    free(sums->by_time.items);
}

const char *hp_gpu_memory_name(uint32_t flags)
{
    if (flags & HP_WORK_SUMMED)
        return NULL;
    if (flags & HP_GPU_PAGEABLE)
        return "pageable";
    if (flags & HP_GPU_PINNED)
        return "pinned";
    return flags & HP_GPU_MANAGED ? "managed" : "device";
}

struct hp_gpu *hp_gpus_create(const struct hp_query *query)
{
    const struct hp_activity *activity = &query->run.activity;
    struct hp_gpu *gpus = hp_alloc(activity->gpus.count, sizeof *gpus);
    for (size_t i = 0; i < activity->gpus.count; i++) {
        const struct hp_gpu_use_row *use = &activity->gpus.items[i];
        gpus[i].use = use;
        gpus[i].device = &activity->devices.items[use->device];
        gpus[i].busy_ns = use->kernel_ns + use->communication_ns + use->copy_ns;
    }
    const struct hp_rank_row *rank = query->run.ranks.items, *end = rank + query->run.ranks.count;
    for (size_t i = 0; i < activity->devices.count; i++) {
        const struct hp_run_device_row *device = &activity->devices.items[i];
        struct hp_gpu *gpu = &gpus[device->gpu];
        hp_rank_set_add(&gpu->ranks, device->rank, device->rank);
        while (rank < end && rank->rank < device->rank)
            rank++;
        if (rank < end && rank->rank == device->rank) {
            gpu->host = gpu->host ? gpu->host : hp_hostname(query, rank->host);
            gpu->wall_ns = HP_MAX(gpu->wall_ns, rank->wall_ns);
        }
    }
    return gpus;
}

void hp_gpus_destroy(struct hp_gpu *gpus, const struct hp_query *query)
{
    for (size_t i = 0; i < query->run.activity.gpus.count; i++)
        hp_rank_set_deinit(&gpus[i].ranks);
    free(gpus);
}

void hp_idle_causes_init(struct hp_idle_causes *causes, const struct hp_query *query,
                         const struct hp_gpu *gpus, bool by_gpu)
{
    *causes = (struct hp_idle_causes){0};
    struct hp_map groups = {0};
    for (size_t i = 0; i < query->run.activity.gpu_idle.count; i++) {
        const struct hp_idle_row *row = &query->run.activity.gpu_idle.items[i];
        if (!gpus[row->gpu].host)
            continue;
        struct hp_idle_cause cause = {hp_site_of_node(query, row->node),
                                      by_gpu ? row->gpu : HP_NONE};
        struct hp_site *site = &cause.site;
        if (!hp_frame_is_call(hp_function_kind(query, site->function)))
            *site = (struct hp_site){.function = site->function, .caller = HP_NONE, .file = ""};
        uint64_t key = hp_hash_mix(hp_hash_bytes(site->file, strlen(site->file)),
                                   (uint64_t)site->function << 32 | site->caller);
        size_t group =
            hp_group_of(&groups, hp_hash_mix(key, (uint64_t)cause.gpu << 32 | site->line));
        if (group == causes->all.count)
            *HP_PUSH(causes->all) = cause;
        hp_ns_add(&causes->all.items[group].site.self_ns, row->ns);
    }
    for (size_t i = 0; i < causes->all.count; i++)
        hp_order_add(&causes->by_time, i, causes->all.items[i].site.self_ns, 0);
    hp_order_sort(&causes->by_time);
    hp_map_deinit(&groups);
}

void hp_idle_causes_deinit(struct hp_idle_causes *causes)
{
    free(causes->all.items);
    free(causes->by_time.items);
}

static void total_work(struct hp_gpu_totals *totals, const struct hp_work_row *row)
{
    totals->lost += hp_work_lost(row);
    totals->untimed += hp_work_untimed(row);
    totals->shifted += row->shifted;
    if (row->kind == HP_GPU_KERNEL && row->flags & HP_WORK_COMMUNICATES) {
        hp_durations_add(&totals->communication, &row->time);
    } else if (row->kind == HP_GPU_KERNEL) {
        hp_durations_add(&totals->kernels, &row->time);
        totals->tiny += row->tiny;
    } else if (hp_gpu_kind_is_busy(row->kind)) {
        hp_durations_add(&totals->copies, &row->time);
        totals->bytes += row->bytes;
    }
    if (row->kind != HP_GPU_COPY ||
        (row->direction != HP_GPU_TO_DEVICE && row->direction != HP_GPU_TO_HOST))
        return;
    if (row->flags & HP_GPU_PAGEABLE)
        hp_durations_add(&totals->pageable, &row->time);
    if (!(row->flags & HP_GPU_ASYNC))
        hp_durations_add(&totals->synchronous, &row->time);
}

struct hp_gpu_totals hp_gpu_totals_of(const struct hp_call_tree *tree)
{
    const struct hp_query *query = tree->query;
    struct hp_gpu_totals totals = {.any = query->run.activity.gpu_work.count > 0};
    for (size_t i = 0; i < query->run.activity.gpu_work.count; i++)
        total_work(&totals, &query->run.activity.gpu_work.items[i]);
    struct hp_gpu *gpus = hp_gpus_create(query);
    for (size_t i = 0; i < query->run.activity.gpus.count; i++) {
        if (!gpus[i].host)
            continue;
        totals.any = true;
        totals.gpus++;
        hp_ns_add(&totals.busy_ns, gpus[i].busy_ns);
        hp_ns_add(&totals.idle_ns, gpus[i].use->idle_ns);
        hp_ns_add(&totals.long_gaps_ns, gpus[i].use->long_gaps_ns);
        totals.longest_gap_ns = HP_MAX(totals.longest_gap_ns, gpus[i].use->longest_gap_ns);
    }
    hp_gpus_destroy(gpus, query);
    for (size_t f = 0; f < query->run.functions.count; f++) {
        if (hp_function_kind(query, f) == HP_FRAME_CUDA && tree->functions[f].ran) {
            totals.any = true;
            hp_ns_add(&totals.cuda_ns, tree->functions[f].self_ns);
        }
    }
    return totals;
}

double hp_gpu_busy_percent(const struct hp_gpu_totals *totals)
{
    double active_ns = (double)totals->busy_ns + (double)totals->idle_ns;
    return active_ns > 0 ? 100 * (double)totals->busy_ns / active_ns : NAN;
}

int64_t hp_gpu_time(const struct hp_gpu_totals *totals, const struct hp_durations *part)
{
    return totals->any && !part->count ? part->ns : hp_durations_total(part);
}

void hp_gpu_note(const struct hp_view_context *context, const char *things, struct hp_table *table)
{
    const struct hp_activity *activity = &context->query->run.activity;
    if (!table->row_count) {
        hp_table_note(table, "No %s were recorded for these ranks in this span.", things);
        return;
    }
    bool summed = false;
    for (size_t i = 0; i < activity->gpu_work.count; i++)
        summed |= activity->gpu_work.items[i].time.summed > 0;
    for (size_t i = 0; i < activity->timings.count; i++)
        summed |= activity->timings.items[i].time.summed > 0;
    if (summed)
        hp_table_note(table, "Some or all of the run was kept as totals, which have counts, times "
                             "and bytes, but no extremes, launch details or gaps.");
}
