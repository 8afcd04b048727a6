/* The sums of one rank, by node, object, message size and peer. */
#ifndef HP_MERGE_PROFILE_LEDGER_H
#define HP_MERGE_PROFILE_LEDGER_H

#include "merge/run/run.h"

/* Times stay unrounded until the end. */
struct hp_entry {
    uint64_t key;
    double ns;
    uint64_t calls, sent, received;
    uint64_t count; /* samples of a node, collectives on an object, transfers in a bin */
};

/* Entries by key. All zeros is empty. */
struct hp_entries {
    HP_ARRAY(struct hp_entry) list;
    struct hp_map index;
};

/* Adds it if need be. Valid until the next is added. */
struct hp_entry *hp_entry_of(struct hp_entries *entries, uint64_t key);
void hp_entries_deinit(struct hp_entries *entries);

struct hp_ledger {
    const struct hp_run *run;
    const struct hp_rank_row *rank;
    struct hp_map object_numbers;
    struct hp_entries nodes, objects;
    struct hp_entries sizes;   /* by hp_key_of(function, bin) */
    struct hp_entries peers;   /* `calls` are the messages sent, and `count` those received */
    struct hp_entries targets; /* of one-sided operations */
    struct hp_map cancelled;   /* the request numbers that were ever cancelled */
};

void hp_ledger_init(struct hp_ledger *ledger, const struct hp_run *run,
                    const struct hp_rank_row *rank);

/* Sorts the entries by key and frees what only adding needs. */
void hp_ledger_close(struct hp_ledger *ledger);
void hp_ledger_deinit(struct hp_ledger *ledger);

/* Adds `count` events of one valid signature that is a call, a further or a muted operation.
 * `ns` is their summed time. With `summed`, as in totals, so are the signature's bytes. */
void hp_ledger_add_calls(struct hp_ledger *ledger, const struct hp_signature *signature,
                         uint64_t count, double ns, bool summed);

void hp_ledger_add_time(struct hp_ledger *ledger, uint32_t node, double ns, uint64_t samples);

static inline uint32_t hp_ledger_node(const struct hp_ledger *ledger, uint32_t path)
{
    return ledger->run->paths.items[ledger->rank->paths.first + path].node;
}

#endif
