#include "analysis/profile/call_statistics.h"

#include "analysis/text/strbuf.h"
#include "merge/symbols/system.h"
#include "runtime/format/collector_table.h"
#include "runtime/format/tables/usage.h"

#include <stdlib.h>

struct hp_call_group *hp_call_groups_add(struct hp_call_groups *groups, uint64_t key,
                                         const struct hp_call_statistics_row *row)
{
    uint64_t *place = hp_map_at(&groups->index, key);
    if (*place) {
        hp_call_statistics_row_fold(&groups->list.items[*place - 1].sum, row);
    } else {
        *HP_PUSH(groups->list) = (struct hp_call_group){.sum = *row};
        *place = groups->list.count;
    }
    struct hp_call_group *group = &groups->list.items[*place - 1];
    if (!hp_rank_set_has(&group->ranks, row->head.rank))
        group->rank_ns = 0;
    hp_rank_set_add(&group->ranks, row->head.rank, row->head.rank);
    group->rank_ns = HP_MIN(group->rank_ns + row->ns, group->sum.ns);
    group->max_rank_ns = HP_MAX(group->max_rank_ns, group->rank_ns);
    return group;
}

const struct hp_call_group *hp_call_groups_find(const struct hp_call_groups *groups, uint64_t key)
{
    const uint64_t *place = hp_map_find(&groups->index, key);
    return place ? &groups->list.items[*place - 1] : NULL;
}

struct hp_order hp_call_groups_by_time(const struct hp_call_groups *groups)
{
    struct hp_order order = {0};
    for (size_t i = 0; i < groups->list.count; i++)
        hp_order_add(&order, i, groups->list.items[i].sum.ns,
                     (int64_t)groups->list.items[i].sum.calls);
    hp_order_sort(&order);
    return order;
}

void hp_call_groups_deinit(struct hp_call_groups *groups)
{
    for (size_t i = 0; i < groups->list.count; i++)
        hp_rank_set_deinit(&groups->list.items[i].ranks);
    free(groups->list.items);
    hp_map_deinit(&groups->index);
    *groups = (struct hp_call_groups){0};
}

const struct hp_call_statistics_row *hp_call_statistics_of(const struct hp_query *query,
                                                           size_t *count)
{
    *count = !query->is_of_region ? query->run.collector_rows[HP_CALL_STATISTICS_TABLE].count : 0;
    return *count ? query->run.collector_rows[HP_CALL_STATISTICS_TABLE].items : NULL;
}

bool hp_note_selection_of_readings(const struct hp_query *query, enum hp_collector_table_id id,
                                   struct hp_table *table)
{
    if (query->is_of_region) {
        hp_table_note(table, "These figures are not kept by region; give --from and --to instead.");
        return false;
    }
    if (!query->is_of_interval || !query->run.collector_rows[id].count)
        return true;
    int64_t begin_ns = INT64_MAX, end_ns = 0;
    for (size_t i = 0; i < query->run.collector_rows[id].count; i++) {
        const struct hp_row_head *head =
            hp_collector_table_row(hp_collector_tables[id], query->run.collector_rows[id].items, i);
        begin_ns = HP_MIN(begin_ns, head->begin);
        end_ns = HP_MAX(end_ns, head->end);
    }
    hp_table_note(table,
                  "These figures are of all readings that touch the span, which reach from %.3f s "
                  "to %.3f s.",
                  (double)begin_ns / 1e9, (double)end_ns / 1e9);
    return true;
}

int64_t hp_rank_openmp_wait_ns(const struct hp_query *query, const struct hp_rank_row *rank)
{
    int64_t ns = 0;
    HP_FOR_EACH_PROFILE_ROW (spent, query, rank)
        if (hp_node_kind(query, spent->node) == HP_FRAME_OPENMP)
            ns += spent->self_ns;
    return ns;
}

char *hp_node_path_text(const struct hp_call_tree *tree, uint32_t node)
{
    const struct hp_node_row *nodes = tree->query->run.nodes.items;
    HP_ARRAY(uint32_t) functions = {0};
    for (; node != HP_NONE; node = nodes[node].parent)
        *HP_PUSH(functions) = nodes[node].function;
    struct hp_strbuf buffer = {0};
    for (size_t i = functions.count; i-- > 0;)
        hp_strbuf_add(&buffer, "%s%s", tree->functions[functions.items[i]].name, i ? ";" : "");
    free(functions.items);
    return hp_strbuf_take(&buffer);
}

uint32_t hp_node_own_caller(const struct hp_query *query, uint32_t node)
{
    uint32_t parent = hp_node_parent(query, node);
    for (uint32_t up = parent; up != HP_NONE; up = hp_node_parent(query, up)) {
        uint32_t function = hp_node_function(query, up);
        bool is_standard =
            strncmp(hp_function_name(query, function), "std::", strlen("std::")) == 0 ||
            strncmp(hp_function_name(query, function), "__gthread_", strlen("__gthread_")) == 0;
        if (hp_function_kind(query, function) == HP_FRAME_CODE && !is_standard &&
            !hp_module_is_system(hp_function_module(query, function)))
            return up;
    }
    return parent;
}
