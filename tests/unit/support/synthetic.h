/* Runs with a known truth, written through the real writer. Times are true nanoseconds since the
 * start of the run, which each host's clocks then misread. */
#ifndef HP_TESTS_SYNTHETIC_H
#define HP_TESTS_SYNTHETIC_H

#include "merge/merge.h"
#include "merge/query/query.h"
#include "runtime/format/writer.h"

#define US INT64_C(1000)
#define MS INT64_C(1000000)
#define SECOND INT64_C(1000000000)
#define HOUR (3600 * SECOND)

struct synthetic_host {
    int number;
    int64_t offset_ns; /* of CLOCK_MONOTONIC */
    double drift_ppm;
    int64_t bend_ns; /* from then on the clock gains `bend_ppm` more */
    double bend_ppm;
    int64_t wall_error_ns;
    bool wall_drifts; /* with CLOCK_MONOTONIC, as on a host without NTP */
    bool cycles;
};

enum {
    SYNTHETIC_THREADS = 64,
    SYNTHETIC_WORLD = 1, /* the number of the object that every rank starts with */
};

/* A test may change the snapshot before it ends the rank. */
struct synthetic_rank {
    struct hp_writer *writer;
    struct synthetic_host host;
    struct hp_stream *streams[SYNTHETIC_THREADS];
    uint32_t thread_count, process_count;
    struct hp_snapshot snapshot;
};

/* Makes an empty run. The result is valid until the next call; the folder goes then, or at exit. */
const char *synthetic_folder(void);

/* The caller frees it. */
char *synthetic_file(const char *folder, int rank);

int64_t synthetic_monotonic(const struct synthetic_host *host, int64_t ns);
uint64_t synthetic_ticks(const struct synthetic_rank *rank, int64_t ns);

/* Begins a rank with thread 0 of process 0, which runs from time 0.
 * NULL is a host without error. */
void synthetic_begin(struct synthetic_rank *rank, const char *folder, int number, int size,
                     const struct synthetic_host *host);
uint32_t synthetic_thread(struct synthetic_rank *rank, uint32_t process, int64_t begin_ns);
void synthetic_object(struct synthetic_rank *rank, uint32_t number, uint64_t id,
                      struct hp_member_row members);

/* A path from names joined by ';'. "MPI_NAME", "os:NAME" and "omp:NAME" are calls,
 * the others labels. */
uint32_t synthetic_path(struct synthetic_rank *rank, const char *names);

/* `length` is in nanoseconds, for a call too. */
void synthetic_add(struct synthetic_rank *rank, uint32_t thread, struct hp_signature signature,
                   int64_t begin_ns, int64_t length);
void synthetic_event(struct synthetic_rank *rank, uint32_t thread, enum hp_event_kind kind,
                     uint32_t path, int64_t begin_ns, int64_t length);

/* Ends the blocks so far. */
void synthetic_flush(struct synthetic_rank *rank, int64_t ns);

/* Ends thread 0, unless the snapshot says that the program did not exit, and closes the file. */
void synthetic_end(struct synthetic_rank *rank, int64_t ns);

/* Merges the run afresh and loads all of it. 0 threads leaves the choice to the merge. */
struct hp_query *synthetic_merge(const char *folder, unsigned threads);
struct hp_query *synthetic_load(const char *folder, int64_t from_ns, int64_t to_ns);

/* The sum over the rank's nodes whose names, joined by ';', are `path`. */
struct hp_profile_row synthetic_profile_row(const struct hp_query *query, size_t rank,
                                            const char *path);

/* The sum over all pairs. */
struct hp_pair synthetic_traffic(const struct hp_query *query);

bool synthetic_has_note(const struct hp_query *query, const char *part);

#endif
