/* The former copy of a run. It goes when its last user reads struct hp_query instead. */
#ifndef HP_MERGE_QUERY_PROFILE_H
#define HP_MERGE_QUERY_PROFILE_H

#include "merge/query/query.h"

/* One function, however many ranks, addresses and compiler-made clones it has. */
struct hp_function {
    const char *name;      /* demangled, without parameters; or "module+0xOFFSET" */
    const char *full_name; /* with parameters, to tell overloads apart */
    const char *module;    /* base name; "" unless the kind is HP_FRAME_CODE */
    enum hp_frame_kind kind;
};

/* A module with a build id. */
struct hp_build {
    const char *module, *id; /* base name, and hex digits */
};

/* A node of the run's call-path tree: a function at a source line. In a node with children or
 * calls below it, the line is that of the call; in a sampled leaf it is the line that ran. */
struct hp_node {
    uint32_t parent; /* an earlier node, or HP_NONE */
    uint32_t function;
    const char *file; /* "" if unknown */
    uint32_t line;    /* 0 if unknown */
};

/* A communicator, window or file, once for all of its members. */
struct hp_object {
    uint64_t id;
    enum hp_object_kind kind;
    uint32_t size; /* processes, of both groups in an inter-communicator */
    const char *name, *creator;
    const struct hp_member_row *members;
    size_t member_row_count;
};

/* A call that had not returned, or a non-blocking operation that had not completed, when its
 * rank's file was last written. The stack of a crash is listed as a call whose node is code. */
struct hp_unfinished {
    uint32_t thread, node;
    uint32_t object;   /* or HP_NONE */
    int32_t peer, tag; /* as asked for, so possibly HP_PEER_NONE, HP_PEER_ANY or HP_TAG_ANY */
    enum hp_op op;     /* of a call: HP_OP_COLLECTIVE if it is one, else HP_OP_NONE */
    int64_t begin_ns, duration_ns;
    /* Of a collective: the members known not to have entered it. */
    const struct hp_member_row *absent;
    size_t absent_row_count;
};

struct hp_rank {
    int32_t rank;
    uint32_t host;
    uint32_t threads;
    int64_t begin_ns, end_ns;
    /* Wall time is the main thread's. The others are summed over threads, as the costs are. */
    int64_t wall_ns, compute_ns, mpi_ns, off_cpu_ns;
    int64_t paused_ns; /* of the main thread's life, for which it was not recorded; or HP_UNKNOWN */
    enum hp_ending ending;
    int32_t code;
    enum hp_mpi_phase mpi_phase;
    bool complete;      /* it exited, after MPI_Finalize if it began MPI, and its file is whole */
    bool has_totals;    /* some of its time was recorded in profile mode */
    uint32_t last_node; /* of the call that it was in, or else of its last; HP_NONE if none */
    int64_t since_call_ns; /* from the end of its last finished call to `end_ns`, or HP_UNKNOWN */
    uint64_t events_lost;
    const char *cpus;
    const struct hp_cost *costs; /* by ascending node */
    size_t cost_count;
    const struct hp_object_cost *object_costs; /* by ascending object */
    const struct hp_size_bin *sizes;           /* by function and then bin */
    const struct hp_unfinished *open_calls;    /* these two do not depend on the span of time */
    const struct hp_unfinished *pending;       /* oldest first */
    size_t object_cost_count, size_count, open_call_count, pending_count;
};

struct hp_host {
    const char *name;
    /* Its CLOCK_MONOTONIC less that of the lowest rank's host, at the start of the run. */
    int64_t offset_ns;
    double drift_ppm, drift_error_ppm;
    int64_t error_ns; /* bounds the offset's error over the whole run; HP_UNKNOWN if nothing does */
    const char *method; /* "reference", "ping-pong", "messages" or "wall time" */
};

#define hp_profile hp_query
#define hp_profile_load hp_query_load
#define hp_profile_destroy hp_query_destroy
#define hp_ending_describe(rank)                                                                   \
    hp_ending_text(&(struct hp_rank_row){.ending = (rank)->ending, .code = (rank)->code})

void hp_profile_present(struct hp_query *query);
void hp_profile_release(struct hp_query *query);

#endif
