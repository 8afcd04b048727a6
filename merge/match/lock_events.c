#include "merge/match/lock_events.h"

#include <string.h>

enum {
    /* Shorter transfers and flushes are too many to follow, and hide no wait that matters. */
    MIN_WAIT_NS = 2000,
    MIN_ABSENCE_NS = 20000,
};

bool hp_run_locks_windows(const struct hp_run *run)
{
    static const char prefix[] = "MPI_Win_lock";
    for (size_t i = 0; i < run->functions.count; i++) {
        const struct hp_function_row *function = &run->functions.items[i];
        if (function->kind == HP_FRAME_MPI &&
            strncmp(hp_run_text(run, function->name), prefix, strlen(prefix)) == 0)
            return true;
    }
    return false;
}

void hp_lock_writer_init(struct hp_lock_writer *writer, struct hp_shuffle *events,
                         const struct hp_rank_trace *rank)
{
    double ticks_per_ns = 1 / hp_host_ns_per_tick(rank->run, rank->row);
    *writer = (struct hp_lock_writer){
        .events.shuffle = events,
        .rank = rank->index,
        .min_wait_ticks = (uint64_t)hp_time_round(MIN_WAIT_NS * ticks_per_ns),
        .min_absence_ticks = (uint64_t)hp_time_round(MIN_ABSENCE_NS * ticks_per_ns),
        .last_window = HP_NONE};
}

/* All go to one process, since MPI_Win_lock_all ties a window's targets together, and a rank's
 * absence all its windows. */
static void put(struct hp_lock_writer *writer, enum hp_lock_stream stream,
                struct hp_lock_event event)
{
    uint64_t bucket = hp_bucket(0, writer->rank * HP_LOCK_STREAMS + stream);
    *(struct hp_lock_event *)hp_shuffle_put(&writer->events, bucket, sizeof event) = event;
}

/* Calls that only ask something, or only start an operation, need not serve other ranks. */
static bool makes_progress(const struct hp_signature *signature)
{
    enum hp_op op = signature->op;
    bool only_starts =
        signature->request && (op == HP_OP_SEND || op == HP_OP_RECV_POST || op == HP_OP_COLLECTIVE);
    return op != HP_OP_NONE && op != HP_OP_ONE_SIDED && !only_starts;
}

void hp_lock_writer_enter(struct hp_lock_writer *writer, struct hp_operation_call call,
                          const struct hp_signature *signature, uint32_t window)
{
    if (call.node == HP_NONE) {
        writer->in_mpi_until = 0;
        return;
    }
    if (signature->op == HP_OP_LOCK && signature->tag == HP_LOCK_RELEASE)
        put(writer, HP_LOCK_ENTRIES,
            (struct hp_lock_event){.call = call,
                                   .window = window,
                                   .target = signature->peer,
                                   .step = HP_LOCK_RELEASE});
    if (!makes_progress(signature))
        return;
    /* The gap before folded polls is the sum of those between them. */
    uint64_t gaps = signature->op == HP_OP_POLL ? HP_MAX(signature->request, 1) : 1;
    uint64_t since = writer->in_mpi_until;
    if (since && call.begin > since && (call.begin - since) / gaps >= writer->min_absence_ticks)
        put(writer, HP_LOCK_ENTRIES,
            (struct hp_lock_event){
                .call = call, .absent_since = since, .step = HP_LOCK_BACK_IN_MPI});
    writer->in_mpi_until = HP_MAX(since, hp_end_of_call(call));
}

void hp_lock_writer_leave(struct hp_lock_writer *writer, struct hp_lock_event event)
{
    if (event.step == HP_LOCK_TRANSFER) {
        writer->last_window = event.window;
        writer->last_target = event.target;
    }
    if (event.step < HP_LOCK_FLUSH)
        writer->open_epochs++;
    else if (event.step == HP_LOCK_RELEASE)
        writer->open_epochs -= writer->open_epochs > 0;
    else if (!writer->open_epochs || event.call.length < writer->min_wait_ticks)
        return;
    event.last_target = writer->last_window == event.window ? writer->last_target : HP_PEER_ANY;
    put(writer, HP_LOCK_CALLS, event);
}
