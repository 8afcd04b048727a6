#include "merge/profile/accumulator.h"

#include <stdlib.h>

struct hp_profile_sum *hp_sum_table_at(struct hp_sum_table *sums, uint64_t key)
{
    uint64_t *known = hp_map_at(&sums->index, key);
    if (!*known) {
        *HP_PUSH(sums->list) = (struct hp_profile_sum){.key = key};
        *known = sums->list.count;
    }
    return &sums->list.items[*known - 1];
}

void hp_sum_table_deinit(struct hp_sum_table *sums)
{
    free(sums->list.items);
    hp_map_deinit(&sums->index);
    *sums = (struct hp_sum_table){0};
}

static void for_all_sums(struct hp_accumulator *accumulator,
                         void (*action)(struct hp_sum_table *sums))
{
    action(&accumulator->nodes);
    action(&accumulator->objects);
    action(&accumulator->sizes);
    action(&accumulator->peers);
    action(&accumulator->targets);
}

void hp_accumulator_deinit(struct hp_accumulator *accumulator)
{
    for_all_sums(accumulator, hp_sum_table_deinit);
}

/* ---- Adding --------------------------------------------------------------------------------- */

void hp_accumulate_time(struct hp_accumulator *accumulator, uint32_t node, double ns,
                        uint64_t samples)
{
    if (ns <= 0 && !samples)
        return;
    struct hp_profile_sum *sum = hp_sum_table_at(&accumulator->nodes, node);
    sum->ns += ns;
    sum->count += samples;
}

static void add(struct hp_sum_table *sums, struct hp_profile_sum amount)
{
    struct hp_profile_sum *sum = hp_sum_table_at(sums, amount.key);
    sum->ns += amount.ns;
    sum->calls += amount.calls;
    sum->sent += amount.sent;
    sum->received += amount.received;
    sum->count += amount.count;
}

static void add_sizes(struct hp_accumulator *accumulator, const struct hp_signature *signature,
                      uint32_t function, uint64_t count)
{
    uint64_t bytes = HP_MAX(signature->sent, signature->received);
    bool moves_nothing =
        signature->tag == HP_COLLECTIVE_BARRIER || signature->tag == HP_COLLECTIVE_MANAGE;
    bool transfers = signature->op == HP_OP_SEND || signature->op == HP_OP_RECV ||
                     (signature->op == HP_OP_COLLECTIVE && !moves_nothing) ||
                     signature->op == HP_OP_ONE_SIDED || signature->op == HP_OP_FILE;
    if (!transfers)
        return;
    uint32_t bin = bytes ? 64 - (uint32_t)__builtin_clzll(bytes) : 0;
    hp_sum_table_at(&accumulator->sizes, hp_key_of(function, bin))->count += count;
}

static void add_traffic(struct hp_accumulator *accumulator, const struct hp_signature *signature,
                        uint64_t count, const struct hp_profile_sum *amount)
{
    uint64_t peer = (uint64_t)signature->peer;
    if (signature->op == HP_OP_SEND)
        add(&accumulator->peers,
            (struct hp_profile_sum){.key = peer, .calls = count, .sent = amount->sent});
    if (signature->op == HP_OP_RECV)
        add(&accumulator->peers,
            (struct hp_profile_sum){.key = peer, .count = count, .received = amount->received});
    if (signature->op == HP_OP_ONE_SIDED)
        add(&accumulator->targets,
            (struct hp_profile_sum){
                .key = peer, .calls = count, .sent = amount->sent, .received = amount->received});
}

void hp_accumulate_calls(struct hp_accumulator *accumulator, const struct hp_rank_trace *rank,
                         const struct hp_signature *signature, uint64_t count, double ns,
                         bool is_total)
{
    if (!count && ns <= 0)
        return;
    const struct hp_run *run = rank->run;
    struct hp_profile_sum amount = {0};
    if (signature->kind != HP_EVENT_PAUSED) {
        struct hp_run_path_row path = run->paths.items[rank->row->paths.first + signature->path];
        uint64_t bytes_factor = is_total ? 1 : count;
        uint64_t folded_polls =
            signature->op == HP_OP_POLL && !is_total ? HP_MAX(signature->request, 1) : 1;
        amount = (struct hp_profile_sum){
            .key = path.node,
            .ns = ns,
            .calls = signature->kind == HP_EVENT_CALL && path.counted ? count * folded_polls : 0,
            .sent = signature->sent * bytes_factor,
            .received = signature->received * bytes_factor};
        add(&accumulator->nodes, amount);
        if (count && signature->peer >= 0 && signature->peer < run->summary.items->world_size)
            add_traffic(accumulator, signature, count, &amount);
        if (count && !is_total)
            add_sizes(accumulator, signature, run->nodes.items[path.node].function, count);
    }
    const uint64_t *object = hp_map_find(&rank->object_numbers, signature->object);
    amount.count = signature->op == HP_OP_COLLECTIVE ? count : 0;
    if (object && (signature->kind != HP_EVENT_PAUSED || amount.count)) {
        amount.key = *object;
        add(&accumulator->objects, amount);
    }
}

static int by_key(const void *left, const void *right)
{
    return HP_COMPARE(((const struct hp_profile_sum *)left)->key,
                      ((const struct hp_profile_sum *)right)->key);
}

static void finish_sums(struct hp_sum_table *sums)
{
    hp_sort(sums->list.items, sums->list.count, sizeof *sums->list.items, by_key);
    hp_map_deinit(&sums->index);
}

void hp_accumulator_finish(struct hp_accumulator *accumulator)
{
    for_all_sums(accumulator, finish_sums);
}

/* ---- Storing -------------------------------------------------------------------------------- */

static void store_nodes(const struct hp_sum_table *nodes, double blocked_ns, struct hp_run *run,
                        struct hp_rank_row *rank)
{
    double compute_ns = -blocked_ns, mpi_ns = 0;
    rank->off_cpu_ns = 0;
    rank->profile = (struct hp_row_range){.first = run->profile.count, .count = nodes->list.count};
    for (size_t i = 0; i < nodes->list.count; i++) {
        const struct hp_profile_sum *sum = &nodes->list.items[i];
        /* Field by field, so that the padding that goes to the file stays zero. */
        struct hp_profile_row *spent = HP_PUSH(run->profile);
        spent->node = (uint32_t)sum->key;
        spent->self_ns = hp_time_round(HP_MAX(sum->ns, 0));
        spent->calls = sum->calls;
        spent->sent = sum->sent;
        spent->received = sum->received;
        spent->samples = sum->count;
        enum hp_frame_kind kind = hp_run_node_kind(run, spent->node);
        if (spent->node == HP_NODE_OFF_CPU)
            rank->off_cpu_ns = spent->self_ns;
        else if (kind == HP_FRAME_MPI)
            mpi_ns += sum->ns;
        else if (kind != HP_FRAME_HPROF && kind != HP_FRAME_OPENMP)
            compute_ns += sum->ns;
    }
    rank->off_cpu_ns = hp_time_round((double)rank->off_cpu_ns + blocked_ns);
    rank->compute_ns = hp_time_round(HP_MAX(compute_ns, 0));
    rank->mpi_ns = hp_time_round(mpi_ns);
}

static void store_objects(const struct hp_sum_table *objects, struct hp_run *run,
                          struct hp_rank_row *rank)
{
    rank->object_profile =
        (struct hp_row_range){.first = run->object_profile.count, .count = objects->list.count};
    for (size_t i = 0; i < objects->list.count; i++) {
        const struct hp_profile_sum *sum = &objects->list.items[i];
        struct hp_object_profile_row *spent = HP_PUSH(run->object_profile);
        spent->object = (uint32_t)sum->key;
        spent->self_ns = hp_time_round(sum->ns);
        spent->calls = sum->calls;
        spent->sent = sum->sent;
        spent->received = sum->received;
        spent->collectives = sum->count;
    }
}

static void store_sizes(const struct hp_sum_table *sizes, struct hp_run *run,
                        struct hp_rank_row *rank)
{
    rank->sizes = (struct hp_row_range){.first = run->sizes.count, .count = sizes->list.count};
    for (size_t i = 0; i < sizes->list.count; i++) {
        const struct hp_profile_sum *sum = &sizes->list.items[i];
        *HP_PUSH(run->sizes) = (struct hp_size_bin){
            .function = (uint32_t)(sum->key >> 32), .bin = (uint32_t)sum->key, .count = sum->count};
    }
}

static void store_accesses(const struct hp_sum_table *targets, struct hp_run *run, int32_t rank)
{
    for (size_t i = 0; i < targets->list.count; i++) {
        const struct hp_profile_sum *sum = &targets->list.items[i];
        *HP_PUSH(run->accesses) = (struct hp_access){.origin = rank,
                                                     .target = (int32_t)sum->key,
                                                     .calls = sum->calls,
                                                     .sent = sum->sent,
                                                     .received = sum->received};
    }
}

/* A receiver's counts are used only where the sender was not recorded. */
static void store_pairs(const struct hp_sum_table *peers, struct hp_run *run, int32_t rank)
{
    for (size_t i = 0; i < peers->list.count; i++) {
        const struct hp_profile_sum *sum = &peers->list.items[i];
        int32_t peer = (int32_t)sum->key;
        if (sum->calls)
            *HP_PUSH(run->pairs) = (struct hp_pair){
                .src = rank, .dst = peer, .messages = sum->calls, .bytes = sum->sent};
        if (!sum->count)
            continue;
        bool has_sender = hp_run_find_rank(run, peer) != HP_NONE;
        *HP_PUSH(run->pairs) = (struct hp_pair){.src = peer,
                                                .dst = rank,
                                                .messages = has_sender ? 0 : sum->count,
                                                .bytes = has_sender ? 0 : sum->received};
    }
}

void hp_accumulator_store(const struct hp_accumulator *accumulator, double blocked_ns,
                          struct hp_run *run, struct hp_rank_row *rank)
{
    store_nodes(&accumulator->nodes, blocked_ns, run, rank);
    store_objects(&accumulator->objects, run, rank);
    store_sizes(&accumulator->sizes, run, rank);
    store_accesses(&accumulator->targets, run, rank->rank);
    store_pairs(&accumulator->peers, run, rank->rank);
}
