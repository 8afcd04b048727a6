#include "analysis/profile/call_statistics.h"
#include "analysis/profile/view.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static const struct hp_column columns[] = {
    {.name = "file", .type = HP_TEXT},
    {.name = "ranks", .type = HP_RANKS},
    {.name = "calls", .type = HP_INTEGER},
    {.name = "total_s", .type = HP_SECONDS},
    {.name = "max_s", .type = HP_SECONDS},
    {.name = "bytes_written", .type = HP_BYTES},
    {.name = "bytes_read", .type = HP_BYTES},
    {.name = "bytes_per_s", .type = HP_BYTE_RATE},
    {.name = "layer", .type = HP_TEXT, .data_only = true},
    {0},
};

/* One rank's use of one opening of a file. */
struct use {
    const char *name;
    int32_t rank;
    const struct hp_object_profile_row *spent;
};

struct file {
    const char *name, *layer;
    struct hp_rank_set ranks;
    struct hp_object_profile_row sum;
    int64_t rank_ns, max_ns; /* of the rank being summed, and of the slowest */
};

struct files {
    struct file *items;
    size_t count, capacity;
};

static int compare_uses(const void *left, const void *right)
{
    const struct use *a = left, *b = right;
    int order = strcmp(a->name, b->name);
    return order ? order : HP_COMPARE(a->rank, b->rank);
}

static void add_use(struct files *files, const struct use *use)
{
    if (!files->count || strcmp(files->items[files->count - 1].name, use->name) != 0)
        *HP_PUSH(*files) = (struct file){.name = use->name, .layer = "mpi"};
    struct file *file = &files->items[files->count - 1];
    if (!hp_rank_set_has(&file->ranks, use->rank))
        file->rank_ns = 0;
    hp_rank_set_add(&file->ranks, use->rank, use->rank);
    file->rank_ns += use->spent->self_ns;
    file->max_ns = HP_MAX(file->max_ns, file->rank_ns);
    file->sum.self_ns += use->spent->self_ns;
    file->sum.calls += use->spent->calls;
    file->sum.sent += use->spent->sent;
    file->sum.received += use->spent->received;
}

static struct files sum_by_name(const struct hp_query *query)
{
    HP_ARRAY(struct use) uses = {0};
    HP_FOR_EACH_RANK (rank, query) {
        for (size_t i = 0; i < rank->object_profile.count; i++) {
            const struct hp_run_object_row *object =
                &query->run.objects.items[hp_object_profile_rows_of(query, rank)[i].object];
            if (object->kind == HP_OBJECT_FILE)
                *HP_PUSH(uses) = (struct use){hp_query_text(query, object->name), rank->rank,
                                              &hp_object_profile_rows_of(query, rank)[i]};
        }
    }
    hp_sort(uses.items, uses.count, sizeof *uses.items, compare_uses);
    struct files files = {0};
    for (size_t i = 0; i < uses.count; i++)
        add_use(&files, &uses.items[i]);
    free(uses.items);
    return files;
}

static void add_plain_files(const struct hp_query *query, struct files *files)
{
    struct hp_call_groups groups = {0};
    size_t count;
    const struct hp_call_statistics_row *rows = hp_call_statistics_of(query, &count);
    for (size_t i = 0; i < count; i++)
        if (rows[i].kind == HP_STATISTICS_FILE)
            hp_call_groups_add(&groups, rows[i].name, &rows[i]);
    for (size_t i = 0; i < groups.list.count; i++) {
        struct hp_call_group *group = &groups.list.items[i];
        *HP_PUSH(*files) = (struct file){.name = hp_query_text(query, group->sum.name),
                                         .layer = "osrt",
                                         .ranks = group->ranks,
                                         .sum = {.self_ns = group->sum.ns,
                                                 .calls = group->sum.calls,
                                                 .sent = group->sum.written,
                                                 .received = group->sum.read},
                                         .max_ns = group->max_rank_ns};
        group->ranks = (struct hp_rank_set){0};
    }
    hp_call_groups_deinit(&groups);
}

static void add_row(const struct file *file, struct hp_table *table)
{
    double bytes = (double)file->sum.sent + (double)file->sum.received;
    char *ranks = hp_rank_set_format(&file->ranks, 0);
    HP_TABLE_ADD(table, {.text = file->name}, {.text = ranks}, {.integer = file->sum.calls},
                 {.integer = file->sum.self_ns}, {.integer = file->max_ns},
                 {.integer = file->sum.sent}, {.integer = file->sum.received},
                 {.real = file->max_ns > 0 ? bytes * 1e9 / (double)file->max_ns : NAN},
                 {.text = file->layer});
    free(ranks);
}

static void fill(const struct hp_view_context *context, struct hp_table *table)
{
    struct files files = sum_by_name(context->query);
    size_t mpi_files = files.count;
    add_plain_files(context->query, &files);
    if (context->query->is_of_region)
        hp_table_note(table, "Only MPI-IO is kept by region; give --from and --to for all files.");
    else if (files.count > mpi_files)
        hp_note_selection_of_readings(context->query, HP_CALL_STATISTICS_TABLE, table);
    if (!files.count) {
        hp_table_note(table, "No use of a file was recorded for these ranks in this span.");
        return;
    }
    struct hp_order order = {0};
    for (size_t i = 0; i < files.count; i++)
        hp_order_add(&order, i, files.items[i].sum.self_ns, 0);
    hp_order_sort(&order);
    for (size_t i = 0; i < order.count; i++) {
        add_row(&files.items[order.items[i].index], table);
        hp_rank_set_deinit(&files.items[order.items[i].index].ranks);
    }
    free(order.items);
    free(files.items);
}

const struct hp_view hp_io_view = {
    .name = "io",
    .summary = "I/O by file, with or without MPI: bytes, time and bandwidth",
    .columns = columns,
    .fill = fill,
};
