#include "analysis/profile/rank_list.h"
#include "analysis/profile/view.h"
#include "runtime/base/sort.h"

#include <inttypes.h>
#include <stdlib.h>

static const struct hp_column columns[] = {
    {.name = "name", .type = HP_TEXT},
    {.name = "kind", .type = HP_TEXT, .data_only = true},
    {.name = "creator", .type = HP_TEXT},
    {.name = "size", .type = HP_INTEGER},
    {.name = "members", .type = HP_RANKS},
    {.name = "calls", .type = HP_INTEGER},
    {.name = "total_s", .type = HP_SECONDS},
    {.name = "bytes_sent", .type = HP_BYTES},
    {.name = "bytes_received", .type = HP_BYTES},
    {.name = "collectives", .type = HP_INTEGER, .data_only = true},
    {.name = "id", .type = HP_TEXT, .data_only = true},
    {0},
};

static const char *const kind_names[] = {
    [HP_OBJECT_COMM] = "communicator",
    [HP_OBJECT_INTERCOMM] = "inter-communicator",
    [HP_OBJECT_WINDOW] = "window",
};

/* By object. Every member starts the same collectives, so those are not summed. */
static struct hp_object_profile_row *sum_ranks(const struct hp_query *query)
{
    struct hp_object_profile_row *sums = hp_alloc(query->run.objects.count, sizeof *sums);
    HP_FOR_EACH_RANK (rank, query) {
        for (size_t i = 0; i < rank->object_profile.count; i++) {
            const struct hp_object_profile_row *spent = &hp_object_profile_rows_of(query, rank)[i];
            struct hp_object_profile_row *sum = &sums[spent->object];
            sum->self_ns += spent->self_ns;
            sum->calls += spent->calls;
            sum->sent += spent->sent;
            sum->received += spent->received;
            sum->collectives = HP_MAX(sum->collectives, spent->collectives);
        }
    }
    return sums;
}

/* True if `set` has a rank of `chosen`. */
static bool overlaps(const struct hp_rank_set *set, const struct hp_query *chosen)
{
    for (size_t i = 0; i < set->count; i++) {
        size_t low = HP_PARTITION_POINT(r, 0, chosen->run.ranks.count,
                                        chosen->run.ranks.items[r].rank < set->ranges[i].first);
        if (low < chosen->run.ranks.count &&
            chosen->run.ranks.items[low].rank <= set->ranges[i].last)
            return true;
    }
    return false;
}

static void add_row(const struct hp_query *query, const struct hp_run_object_row *object,
                    const struct hp_object_profile_row *sum, struct hp_table *table)
{
    struct hp_rank_list members = {0};
    hp_rank_list_add_members(&members, object->members, query);
    struct hp_rank_set ranks = hp_rank_list_take(&members);
    char *list = hp_rank_set_format(&ranks, 0);
    /* Each rank has an MPI_COMM_SELF, which few ever use. */
    if (sum->calls || sum->sent || sum->received || (object->size > 1 && overlaps(&ranks, query)))
        HP_TABLE_ADD(
            table, {.text = hp_query_text(query, object->name)}, {.text = kind_names[object->kind]},
            {.text = hp_query_text(query, object->creator)}, {.integer = object->size},
            {.text = list}, {.integer = sum->calls}, {.integer = sum->self_ns},
            {.integer = sum->sent}, {.integer = sum->received}, {.integer = sum->collectives},
            {.text = hp_format_short("0x%016" PRIx64, object->id).text});
    free(list);
    hp_rank_set_deinit(&ranks);
}

static void fill(const struct hp_view_context *context, struct hp_table *table)
{
    const struct hp_query *query = context->query;
    struct hp_object_profile_row *sums = sum_ranks(query);
    struct hp_order order = {0};
    for (size_t i = 0; i < query->run.objects.count; i++)
        if ((size_t)query->run.objects.items[i].kind < HP_COUNT_OF(kind_names))
            hp_order_add(&order, i, sums[i].self_ns, query->run.objects.items[i].size);
    hp_order_sort(&order);
    for (size_t i = 0; i < order.count; i++)
        add_row(query, &query->run.objects.items[order.items[i].index], &sums[order.items[i].index],
                table);
    if (!table->row_count)
        hp_table_note(table, "These ranks used no communicator or window.");
    free(order.items);
    free(sums);
}

const struct hp_view hp_communicators_view = {
    .name = "communicators",
    .summary = "Communicators and windows, with their members and use",
    .columns = columns,
    .fill = fill,
};
