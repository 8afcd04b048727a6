#include "merge/profile/ledger.h"

#include <stdlib.h>

void hp_ledger_init(struct hp_ledger *ledger, const struct hp_run *run,
                    const struct hp_rank_row *rank)
{
    *ledger = (struct hp_ledger){
        .run = run, .rank = rank, .object_numbers = hp_run_object_numbers(run, rank)};
}

static int by_key(const void *left, const void *right)
{
    return HP_COMPARE(((const struct hp_entry *)left)->key, ((const struct hp_entry *)right)->key);
}

void hp_ledger_close(struct hp_ledger *ledger)
{
    struct hp_entries *const all[] = {&ledger->nodes, &ledger->objects, &ledger->sizes,
                                      &ledger->peers, &ledger->targets};
    for (size_t i = 0; i < sizeof all / sizeof(struct hp_entries *); i++) {
        hp_sort(all[i]->list.items, all[i]->list.count, sizeof(struct hp_entry), by_key);
        hp_map_deinit(&all[i]->index);
    }
    hp_map_deinit(&ledger->object_numbers);
}

void hp_ledger_deinit(struct hp_ledger *ledger)
{
    free(ledger->nodes.list.items);
    free(ledger->objects.list.items);
    free(ledger->sizes.list.items);
    free(ledger->peers.list.items);
    free(ledger->targets.list.items);
    hp_map_deinit(&ledger->cancelled);
    *ledger = (struct hp_ledger){0};
}

struct hp_entry *hp_entry_of(struct hp_entries *entries, uint64_t key)
{
    uint64_t *known = hp_map_at(&entries->index, key);
    if (!*known) {
        *HP_PUSH(entries->list) = (struct hp_entry){.key = key};
        *known = entries->list.count;
    }
    return &entries->list.items[*known - 1];
}

void hp_entries_deinit(struct hp_entries *entries)
{
    free(entries->list.items);
    hp_map_deinit(&entries->index);
    *entries = (struct hp_entries){0};
}

void hp_ledger_add_time(struct hp_ledger *ledger, uint32_t node, double ns, uint64_t samples)
{
    if (ns <= 0 && !samples)
        return;
    struct hp_entry *entry = hp_entry_of(&ledger->nodes, node);
    entry->ns += ns;
    entry->count += samples;
}

static void add_entry(struct hp_entries *entries, struct hp_entry amount)
{
    struct hp_entry *entry = hp_entry_of(entries, amount.key);
    entry->ns += amount.ns;
    entry->calls += amount.calls;
    entry->sent += amount.sent;
    entry->received += amount.received;
    entry->count += amount.count;
}

static void add_sizes(struct hp_ledger *ledger, const struct hp_signature *signature, uint32_t node,
                      uint64_t count)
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
    hp_entry_of(&ledger->sizes, hp_key_of(ledger->run->nodes.items[node].function, bin))->count +=
        count;
}

static void add_traffic(struct hp_ledger *ledger, const struct hp_signature *signature,
                        uint64_t count, const struct hp_entry *amount)
{
    if (signature->peer < 0 || signature->peer >= ledger->run->summary.items->world_size)
        return;
    uint64_t peer = (uint64_t)signature->peer;
    if (signature->op == HP_OP_SEND)
        add_entry(&ledger->peers,
                  (struct hp_entry){.key = peer, .calls = count, .sent = amount->sent});
    if (signature->op == HP_OP_ONE_SIDED)
        add_entry(&ledger->targets, (struct hp_entry){.key = peer,
                                                      .calls = count,
                                                      .sent = amount->sent,
                                                      .received = amount->received});
    if (signature->op == HP_OP_RECV)
        add_entry(&ledger->peers,
                  (struct hp_entry){.key = peer, .count = count, .received = amount->received});
}

void hp_ledger_add_calls(struct hp_ledger *ledger, const struct hp_signature *signature,
                         uint64_t count, double ns, bool summed)
{
    if (!count && ns <= 0)
        return;
    if (signature->op == HP_OP_CANCELLED)
        hp_map_at(&ledger->cancelled, signature->request);
    struct hp_entry amount = {0};
    if (signature->kind != HP_EVENT_MUTED) {
        struct hp_run_path_row path =
            ledger->run->paths.items[ledger->rank->paths.first + signature->path];
        uint64_t times = summed ? 1 : count;
        uint64_t folded =
            signature->op == HP_OP_POLL && !summed ? HP_MAX(signature->request, 1) : 1;
        amount = (struct hp_entry){
            .key = path.node,
            .ns = ns,
            .calls = signature->kind == HP_EVENT_CALL && path.counted ? count * folded : 0,
            .sent = signature->sent * times,
            .received = signature->received * times};
        add_entry(&ledger->nodes, amount);
        if (count)
            add_traffic(ledger, signature, count, &amount);
        if (count && !summed)
            add_sizes(ledger, signature, path.node, count);
    }
    const uint64_t *object = hp_map_find(&ledger->object_numbers, signature->object);
    amount.count = signature->op == HP_OP_COLLECTIVE ? count : 0;
    if (object && (signature->kind != HP_EVENT_MUTED || amount.count)) {
        amount.key = *object;
        add_entry(&ledger->objects, amount);
    }
}
