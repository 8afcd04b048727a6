/* Interrupts make some gaps of an idle loop look like work. So a loop earns a small allowance of
 * work by polling, and begins anew when it has used that up, or when it communicates. */
#include "merge/match/final_polls.h"

#include "merge/match/call_classifier.h"
#include "merge/parallel/pool.h"
#include "merge/trace/lookup.h"
#include "runtime/base/clock.h"

#include <math.h>
#include <stdlib.h>

static const double WORK_PER_POLLING = 0.05;
static const double MAX_ALLOWANCE_NS = 50 * HP_MILLISECOND;
static const double MAX_PAUSE_NS =
    2 * HP_SECOND; /* after the last poll; a longer one ends the loop */

struct rank {
    const struct job *job;
    const struct hp_rank_trace *trace;
    uint64_t communicated; /* ticks: when a call that was no poll last did */
    HP_ARRAY(struct hp_final_polls_row) rows;
};

struct job {
    struct hp_run *run;
    uint8_t *roles;
    struct rank *ranks;
};

struct thread {
    struct rank *rank;
    uint32_t number, node;
    struct hp_call_classifier classifier;
    uint64_t since, until; /* ticks: the loop's first poll or HP_NEVER, and the end of its latest */
    double allowance_ns;
};

static void take_call(struct thread *thread, const struct hp_batch *batch, size_t event)
{
    struct hp_call_classifier *classifier = &thread->classifier;
    double off_cpu_ns = (double)classifier->state.off_cpu_ns;
    enum hp_role role = thread->rank->job->roles[hp_batch_resolved(batch, event)->node];
    struct hp_classified_call call = hp_classify_any_call(classifier, batch, event, role);
    double ns = (double)(batch->ends[event] - call.gap_begin) * classifier->ns_per_tick;
    double work_ns = ns - off_cpu_ns;
    if (call.class != HP_CLASS_CALL) {
        double gap_ns = (double)(batch->begins[event] - call.gap_begin) * classifier->ns_per_tick;
        work_ns = call.gap == HP_GAP_IS_WORK ? gap_ns - off_cpu_ns : 0;
        thread->until = batch->ends[event];
    }
    enum hp_op op = hp_batch_resolved(batch, event)->op;
    if (op == HP_OP_POLL)
        thread->node = hp_batch_resolved(batch, event)->node;
    else if (op != HP_OP_NONE)
        thread->rank->communicated = HP_MAX(thread->rank->communicated, batch->ends[event]);
    work_ns = fmax(work_ns, 0);
    thread->allowance_ns += WORK_PER_POLLING * (ns - work_ns) - work_ns;
    if (thread->allowance_ns < 0 || !classifier->state.is_polling)
        thread->since = HP_NEVER;
    if (thread->since == HP_NEVER) {
        thread->allowance_ns = 0;
        thread->since = call.class == HP_CLASS_POLL ? batch->begins[event] : HP_NEVER;
    }
    thread->allowance_ns = fmin(thread->allowance_ns, MAX_ALLOWANCE_NS);
}

static void take_batch(void *state, const struct hp_batch *batch)
{
    struct thread *thread = state;
    if (batch->damaged || batch->block->begin < thread->classifier.last_event) {
        thread->since = HP_NEVER;
        return;
    }
    for (size_t event = 0; event < batch->count; event++) {
        enum hp_event_kind kind = hp_batch_resolved(batch, event)->kind;
        if (kind == HP_EVENT_CALL) {
            take_call(thread, batch, event);
        } else if (kind == HP_EVENT_RESUME || kind == HP_EVENT_PAUSED) {
            hp_classify_unrecorded(&thread->classifier, batch->begins[event]);
            thread->since = HP_NEVER;
        } else if (kind != HP_EVENT_MORE) {
            hp_classify_instant(&thread->classifier, batch, event);
        }
    }
}

static void *begin_thread(void *state, const struct hp_thread_trace *trace)
{
    struct rank *rank = state;
    if (!trace->counts)
        return NULL;
    struct thread *thread = hp_alloc(1, sizeof *thread);
    *thread = (struct thread){.rank = rank, .number = trace->number, .since = HP_NEVER};
    hp_call_classifier_init(&thread->classifier, rank->trace, trace->begin, NULL);
    return thread;
}

static void end_thread(void *state)
{
    struct thread *thread = state;
    const struct hp_rank_row *rank = thread->rank->trace->row;
    double ns_per_tick = thread->classifier.ns_per_tick;
    uint64_t pause = rank->state_ticks - HP_MIN(thread->until, rank->state_ticks);
    if (thread->since < thread->until && (double)pause * ns_per_tick < MAX_PAUSE_NS)
        *HP_PUSH(thread->rank->rows) = (struct hp_final_polls_row){
            .length_ns = hp_time_round((double)(thread->until - thread->since) * ns_per_tick),
            .rank = rank->rank,
            .thread = thread->number,
            .node = thread->node};
    free(thread);
}

static void end_rank(void *state)
{
    struct rank *rank = state;
    const struct hp_rank_row *row = rank->trace->row;
    uint64_t quiet = row->state_ticks - HP_MIN(rank->communicated, row->state_ticks);
    for (size_t i = 0; i < rank->rows.count; i++)
        rank->rows.items[i].quiet_ns =
            hp_time_round((double)quiet * hp_host_ns_per_tick(rank->trace->run, row));
}

static void *begin_rank(void *state, const struct hp_rank_trace *trace)
{
    struct job *job = state;
    if (trace->row->mpi_phase != HP_MPI_STARTED || trace->row->profile_since)
        return NULL;
    job->ranks[trace->index] = (struct rank){.job = job, .trace = trace};
    return &job->ranks[trace->index];
}

static void *begin(struct hp_scan *scan)
{
    if (!scan->is_merge)
        return NULL;
    struct job *job = hp_alloc(1, sizeof *job);
    *job = (struct job){.run = scan->run,
                        .roles = hp_roles_of_nodes(scan->run),
                        .ranks = hp_alloc(scan->run->ranks.count, sizeof *job->ranks)};
    return job;
}

static int publish(void *state, struct hp_error *err)
{
    (void)err;
    struct job *job = state;
    struct hp_run *run = job->run;
    hp_gather_items(job->ranks, run->ranks.count, sizeof *job->ranks,
                    (struct hp_part[]){HP_ARRAY_PART(struct rank, rows), {0}});
    run->final_polls.count = 0;
    for (size_t i = 0; i < run->ranks.count; i++)
        HP_MOVE_ROWS(run->final_polls, job->ranks[i].rows);
    free(job->roles);
    free(job->ranks);
    free(job);
    return 0;
}

const struct hp_analysis hp_final_polls_analysis = {
    .name = "final polls",
    .begin = begin,
    .begin_rank = begin_rank,
    .begin_thread = begin_thread,
    .batch = take_batch,
    .end_thread = end_thread,
    .end_rank = end_rank,
    .publish = publish,
};
