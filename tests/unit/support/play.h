/* Synthetic runs written call by call, and their waits looked up by name. One exists at a time. */
#ifndef HP_TESTS_PLAY_H
#define HP_TESTS_PLAY_H

#include "analysis/registry/views.h"
#include "tests/unit/support/synthetic.h"

enum {
    PLAY_RANKS = 8
};

extern struct synthetic_rank play_ranks[PLAY_RANKS];
extern uint32_t play_thread; /* that the next events belong to; 0 at first */

/* With `per_host` 0 all ranks share a host. */
void play_begin(int size, int per_host);

/* Ends each rank at `end_ns`, merges, and returns the profile, which lasts until the next run. */
const struct hp_query *play_end(int64_t end_ns);

/* Loads the run again, for a span, or a region within one, and with its waits. */
const struct hp_query *play_span(int64_t from_ns, int64_t to_ns);
const struct hp_query *play_region(const char *name, int64_t from_ns, int64_t to_ns);
const char *play_folder(void);

/* Paths must be string literals. `object` 0 in a signature stands for the world. */
void play_call(int rank, const char *path, int64_t begin_ns, int64_t end_ns,
               struct hp_signature signature);
void play_more(int rank, struct hp_signature signature);

/* Runs code, with a sample in the middle of each millisecond of the run. */
void play_work(int rank, const char *path, int64_t begin_ns, int64_t end_ns);
void play_sleep(int rank, int64_t begin_ns, int64_t end_ns);

/* `regions` are those that are open, as in "region:step;region:halo". */
void play_enter(int rank, const char *regions, int64_t ns);
void play_leave(int rank, const char *regions, int64_t ns);

#define OP(operation, ...) ((struct hp_signature){.op = HP_OP_##operation, __VA_ARGS__})
#define TOGETHER(class, root, ...)                                                                 \
    OP(COLLECTIVE, .tag = HP_COLLECTIVE_##class, .peer = root, __VA_ARGS__)

/* Sums over the rows that match; a rank of -1 or a NULL name matches all. */
int64_t play_wait(int rank, const char *call, enum hp_pattern pattern);
int64_t play_all_waits(int rank);
int64_t play_cost(int rank, const char *function);
int64_t play_path(int rank, const char *function);

/* A view's table, valid until the next, and a cell of it. */
const struct hp_table *play_view(const char *view);
union hp_cell play_cell(const struct hp_table *table, size_t row, const char *column);
bool play_says(const struct hp_table *table, const char *part);

#endif
