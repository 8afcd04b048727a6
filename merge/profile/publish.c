/* From the ranks' ledgers to the run's tables. */
#include "merge/profile/costs.h"

#include <stdlib.h>

static void store_nodes(struct hp_run *run, struct hp_rank_row *rank,
                        const struct hp_ledger *ledger, double blocked_ns)
{
    double compute_ns = -blocked_ns, mpi_ns = 0;
    rank->off_cpu_ns = 0;
    rank->costs = (struct hp_row_range){run->costs.count, ledger->nodes.list.count};
    for (size_t i = 0; i < ledger->nodes.list.count; i++) {
        const struct hp_entry *entry = &ledger->nodes.list.items[i];
        /* Field by field, so that the padding that goes to the file stays zero. */
        struct hp_cost *cost = HP_PUSH(run->costs);
        cost->node = (uint32_t)entry->key;
        cost->self_ns = hp_time_round(HP_MAX(entry->ns, 0));
        cost->calls = entry->calls;
        cost->sent = entry->sent;
        cost->received = entry->received;
        cost->samples = entry->count;
        enum hp_frame_kind kind = hp_run_node_kind(run, cost->node);
        if (cost->node == HP_NODE_OFF_CPU)
            rank->off_cpu_ns = cost->self_ns;
        else if (kind == HP_FRAME_MPI)
            mpi_ns += entry->ns;
        else if (kind != HP_FRAME_HPROF && kind != HP_FRAME_OPENMP)
            compute_ns += entry->ns;
    }
    rank->off_cpu_ns = hp_time_round((double)rank->off_cpu_ns + blocked_ns);
    rank->compute_ns = hp_time_round(HP_MAX(compute_ns, 0));
    rank->mpi_ns = hp_time_round(mpi_ns);
}

static void store_objects(struct hp_run *run, struct hp_rank_row *rank,
                          const struct hp_ledger *ledger)
{
    rank->object_costs = (struct hp_row_range){run->object_costs.count, ledger->objects.list.count};
    for (size_t i = 0; i < ledger->objects.list.count; i++) {
        const struct hp_entry *entry = &ledger->objects.list.items[i];
        struct hp_object_cost *cost = HP_PUSH(run->object_costs);
        cost->object = (uint32_t)entry->key;
        cost->self_ns = hp_time_round(entry->ns);
        cost->calls = entry->calls;
        cost->sent = entry->sent;
        cost->received = entry->received;
        cost->collectives = entry->count;
    }
}

static void store_sizes(struct hp_run *run, struct hp_rank_row *rank,
                        const struct hp_ledger *ledger)
{
    rank->sizes = (struct hp_row_range){run->sizes.count, ledger->sizes.list.count};
    for (size_t i = 0; i < ledger->sizes.list.count; i++) {
        const struct hp_entry *entry = &ledger->sizes.list.items[i];
        *HP_PUSH(run->sizes) =
            (struct hp_size_bin){(uint32_t)(entry->key >> 32), (uint32_t)entry->key, entry->count};
    }
}

static void store_accesses(struct hp_run *run, int32_t rank, const struct hp_ledger *ledger)
{
    for (size_t i = 0; i < ledger->targets.list.count; i++) {
        const struct hp_entry *entry = &ledger->targets.list.items[i];
        *HP_PUSH(run->accesses) = (struct hp_access){rank, (int32_t)entry->key, entry->calls,
                                                     entry->sent, entry->received};
    }
}

/* Adds a row for each end of a pair. A receiver speaks only for a sender that was not recorded. */
static void add_pairs(struct hp_run *run, int32_t rank, const struct hp_ledger *ledger)
{
    for (size_t i = 0; i < ledger->peers.list.count; i++) {
        const struct hp_entry *entry = &ledger->peers.list.items[i];
        int32_t peer = (int32_t)entry->key;
        if (entry->calls)
            *HP_PUSH(run->pairs) = (struct hp_pair){
                .src = rank, .dst = peer, .messages = entry->calls, .bytes = entry->sent};
        if (!entry->count)
            continue;
        bool speaks = hp_run_find_rank(run, peer) == HP_NONE;
        *HP_PUSH(run->pairs) = (struct hp_pair){.src = peer,
                                                .dst = rank,
                                                .messages = speaks ? entry->count : 0,
                                                .bytes = speaks ? entry->received : 0};
    }
}

static int by_ends(const void *left, const void *right)
{
    const struct hp_pair *a = left, *b = right;
    return a->src != b->src ? HP_COMPARE(a->src, b->src) : HP_COMPARE(a->dst, b->dst);
}

/* Unites the new rows of each pair, with the outcome of matching from the `old` run. */
static void unite_pairs(struct hp_run *run, const struct hp_run *old)
{
    struct hp_pair *pairs = run->pairs.items;
    size_t kept = 0;
    hp_sort(pairs, run->pairs.count, sizeof *pairs, by_ends);
    for (size_t i = 0; i < run->pairs.count; i++) {
        struct hp_pair pair = pairs[i];
        if (!kept || by_ends(&pairs[kept - 1], &pair) != 0) {
            uint32_t earlier = hp_run_find_pair(old, pair.src, pair.dst);
            pairs[kept] = earlier == HP_NONE ? pair : old->pairs.items[earlier];
            pairs[kept].messages = pairs[kept].bytes = 0;
            kept++;
        }
        pairs[kept - 1].messages += pair.messages;
        pairs[kept - 1].bytes += pair.bytes;
    }
    run->pairs.count = kept;
}

void hp_costs_store(struct hp_run *run, struct hp_rank_costs *costs)
{
    struct hp_run old = {.pairs = run->pairs};
    run->pairs.items = NULL;
    run->pairs.count = run->pairs.capacity = 0;
    run->costs.count = run->object_costs.count = run->sizes.count = run->accesses.count = 0;
    run->pauses.count = 0;
    for (size_t i = 0; i < run->ranks.count; i++) {
        struct hp_rank_row *rank = &run->ranks.items[i];
        struct hp_ledger *ledger = &costs[i].ledger;
        rank->wall_ns = hp_time_round(costs[i].wall_ns);
        HP_PUSH(run->pauses)->ns = hp_time_round(costs[i].paused_ns);
        store_nodes(run, rank, ledger, costs[i].blocked_ns);
        store_objects(run, rank, ledger);
        store_sizes(run, rank, ledger);
        store_accesses(run, rank->rank, ledger);
        add_pairs(run, rank->rank, ledger);
        hp_entries_deinit(&ledger->nodes);
        hp_entries_deinit(&ledger->objects);
        hp_entries_deinit(&ledger->sizes);
        hp_entries_deinit(&ledger->peers);
    }
    unite_pairs(run, &old);
    free(old.pairs.items);
}

void hp_costs_destroy(struct hp_rank_costs *costs, size_t count)
{
    for (size_t i = 0; costs && i < count; i++)
        hp_ledger_deinit(&costs[i].ledger);
    free(costs);
}
