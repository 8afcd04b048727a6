/* All waits in the order in which they ended, in a temporary file of the HP_CHAIN_WORKER. */
#ifndef HP_MERGE_WAITS_JOURNAL_H
#define HP_MERGE_WAITS_JOURNAL_H

#include "merge/waits/trace.h"

/* A wait: one call's, or that of a whole polling loop. With `ns` 0 it only marks a meeting, or the
 * birth of a thread. */
struct hp_wait {
    int64_t due; /* not cut to the span that is analysed */
    int64_t begin, ns;
    uint32_t lane, cause, node;
    uint8_t pattern;
    bool binds; /* it lasted until the other rank came */
    bool is_birth;
};

/* As a lane's owner reports it. */
struct hp_listed_wait {
    struct hp_wait wait;
    uint32_t met; /* the object whose members all met at `due`, or HP_NONE */
    uint32_t unused;
};

struct hp_journal_entry {
    struct hp_wait wait;
    int64_t since;              /* when the two lanes last synchronised */
    int64_t ours_ns, theirs_ns; /* the waiter's other waiting since then, and the late lane's */
};

/* `spool` is for the journal alone. */
struct hp_journal *hp_journal_create(const struct hp_old_trace *trace, struct hp_spill_file *spool);
void hp_journal_destroy(struct hp_journal *journal);

/* For hp_worker_exchange. Within a round, the waits of one lane lie together and in order. */
void hp_journal_take(void *journal, const void *waits, size_t size);

/* An errand: enters the waits that were taken. */
void hp_journal_write(void *journal);

uint64_t hp_journal_count(const struct hp_journal *journal);

/* Removes the last entry and returns it, until the next call. NULL if there is none. */
const struct hp_journal_entry *hp_journal_pop(struct hp_journal *journal);

#endif
