#include "merge/profile/gather.h"

#include "merge/parallel/pool.h"

#define VALUE(member) HP_PART(struct hp_rank_costs, member)
#define ENTRIES(member) HP_ARRAY_PART(struct hp_rank_costs, ledger.member.list)

static const struct hp_part values[] = {
    VALUE(wall_ns),        VALUE(paused_ns),       VALUE(other_cpu_ns),
    VALUE(blocked_ns),     VALUE(begin),           VALUE(end),
    VALUE(first_loss),     VALUE(first_meeting),   VALUE(last_call_end),
    VALUE(main_thread),    VALUE(thread_count),    VALUE(last_node),
    VALUE(damaged_blocks), VALUE(totals_left_out), {0},
};

static const struct hp_part entries[] = {
    ENTRIES(nodes), ENTRIES(objects), ENTRIES(sizes), ENTRIES(peers), ENTRIES(targets), {0},
};

void hp_costs_gather(struct hp_rank_costs *costs, size_t count)
{
    hp_allgather_items(costs, count, sizeof *costs, values);
    hp_gather_items(costs, count, sizeof *costs, entries);
}
