#include "analysis/diagnosis/last_state.h"

#include "analysis/system/endings.h"
#include "runtime/base/map.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>

enum {
    /* A rank that has not tested for longer is stuck somewhere else. */
    LONGEST_POLL_PAUSE_NS = 1000000000
};

static bool has_finished(const struct hp_rank_row *rank)
{
    return rank->ending == HP_ENDING_EXIT && rank->mpi_phase != HP_MPI_STARTED;
}

bool hp_stops_exist(const struct hp_query *query)
{
    for (size_t r = 0; r < query->run.ranks.count; r++)
        if (!has_finished(&query->run.ranks.items[r]))
            return true;
    return false;
}

bool hp_rank_crashed(const struct hp_rank_row *rank)
{
    static const int faults[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT, SIGTRAP, SIGSYS};
    for (size_t i = 0; i < HP_COUNT_OF(faults); i++)
        if (rank->ending == HP_ENDING_SIGNAL && rank->code == faults[i])
            return true;
    return rank->ending == HP_ENDING_ABORT;
}

bool hp_rank_ended_itself(const struct hp_rank_row *rank)
{
    return hp_rank_crashed(rank) || rank->ending == HP_ENDING_EXIT;
}

uint64_t hp_absent_key(const struct hp_query *query, const struct hp_unfinished_row *operation)
{
    return hp_hash_bytes(hp_member_rows(query, operation->absent),
                         operation->absent.count * sizeof(struct hp_member_row));
}

int32_t hp_operation_peer(const struct hp_unfinished_row *operation)
{
    return operation->op == HP_OP_COLLECTIVE ? HP_PEER_NONE : operation->peer;
}

static bool is_named(const struct hp_query *query, uint32_t node, const char *prefix)
{
    return strncmp(hp_node_name(query, node), prefix, strlen(prefix)) == 0;
}

static void wait_on_pending(const struct hp_query *query, struct hp_stop *stop)
{
    stop->operations = hp_pending_of(query, stop->rank);
    stop->operation_count = stop->rank->pending.count;
    stop->pending = true;
}

/* Turns a stop at a test or a probe into a polling one. A probe does not say for whom it looks. */
static bool mark_polling(const struct hp_query *query, struct hp_stop *stop)
{
    bool tests = stop->rank->pending.count && is_named(query, stop->node, "MPI_Test");
    if (!tests && !is_named(query, stop->node, "MPI_Iprobe") &&
        !is_named(query, stop->node, "MPI_Improbe"))
        return false;
    stop->state = HP_STOP_POLLING;
    if (tests)
        wait_on_pending(query, stop);
    return true;
}

static struct hp_stop stop_outside(const struct hp_query *query, const struct hp_rank_row *rank)
{
    struct hp_stop stop = {
        .rank = rank,
        .state = has_finished(rank) ? HP_STOP_FINISHED : HP_STOP_OUTSIDE,
        .node = has_finished(rank) ? HP_NONE : rank->last_node,
        .duration_ns = HP_UNKNOWN,
    };
    if (stop.node != HP_NONE && rank->since_call_ns < LONGEST_POLL_PAUSE_NS)
        mark_polling(query, &stop);
    return stop;
}

static struct hp_stop stop_in(const struct hp_query *query, const struct hp_rank_row *rank,
                              const struct hp_unfinished_row *call)
{
    struct hp_stop stop = {.rank = rank, .node = call->node, .duration_ns = HP_UNKNOWN};
    enum hp_frame_kind kind = hp_node_kind(query, call->node);
    if (kind == HP_FRAME_CODE || kind == HP_FRAME_LABEL) {
        /* A launcher's signal finds a polling rank between two tests as often as in one. */
        struct hp_stop outside = stop_outside(query, rank);
        stop.state = HP_STOP_IN_CODE;
        return outside.state == HP_STOP_POLLING && !hp_rank_crashed(rank) ? outside : stop;
    }
    if (mark_polling(query, &stop))
        return stop;
    stop.state = HP_STOP_IN_CALL;
    stop.duration_ns = call->duration_ns;
    stop.operations = call;
    stop.operation_count = 1;
    /* A wait on many requests names at most one of them. */
    bool names_its_peer = call->peer != HP_PEER_NONE && call->op != HP_OP_COLLECTIVE &&
                          strcmp(hp_node_name(query, call->node), "MPI_Wait") == 0;
    if (is_named(query, call->node, "MPI_Wait") && !names_its_peer && rank->pending.count)
        wait_on_pending(query, &stop);
    return stop;
}

/* A launcher ends some ranks with SIGTERM and others with SIGKILL, which says nothing of them. */
static int64_t own_ending(const struct hp_rank_row *rank)
{
    return hp_rank_ended_itself(rank) ? hp_ending_key(rank) : -1;
}

static int compare_places(const struct hp_stop *a, const struct hp_stop *b)
{
    if (a->state != b->state)
        return HP_COMPARE(a->state, b->state);
    int order = HP_COMPARE(own_ending(a->rank), own_ending(b->rank));
    return order ? order : hp_site_compare(&a->site, &b->site);
}

static int compare_stops(const void *left, const void *right)
{
    const struct hp_stop *a = left, *b = right;
    int order = compare_places(a, b);
    return order ? order : HP_COMPARE(a->rank->rank, b->rank->rank);
}

static int compare_groups(const void *left, const void *right)
{
    const struct hp_stop_group *a = left, *b = right;
    int order = hp_rank_crashed(b->stops->rank) - hp_rank_crashed(a->stops->rank);
    if (!order)
        order = HP_COMPARE(a->count, b->count);
    if (!order)
        order = HP_COMPARE(a->stops->rank->rank, b->stops->rank->rank);
    return order ? order : compare_places(a->stops, b->stops);
}

void hp_stops_init(struct hp_stops *stops, const struct hp_query *query)
{
    *stops = (struct hp_stops){0};
    HP_FOR_EACH_RANK (rank, query) {
        size_t before = stops->all.count;
        for (size_t i = 0; i < rank->open_calls.count && !has_finished(rank); i++)
            if (hp_open_calls_of(query, rank)[i].node != HP_NONE)
                *HP_PUSH(stops->all) = stop_in(query, rank, &hp_open_calls_of(query, rank)[i]);
        if (stops->all.count == before)
            *HP_PUSH(stops->all) = stop_outside(query, rank);
    }
    struct hp_stop *all = stops->all.items;
    if (!all)
        return;
    for (size_t i = 0; i < stops->all.count; i++)
        all[i].site = all[i].node == HP_NONE
                          ? (struct hp_site){.function = HP_NONE, .caller = HP_NONE, .file = ""}
                          : hp_site_of_node(query, all[i].node);
    qsort(all, stops->all.count, sizeof *all, compare_stops);
    for (size_t i = 0; i < stops->all.count; i++) {
        if (!stops->groups.count || compare_places(&all[i - 1], &all[i]) != 0)
            *HP_PUSH(stops->groups) = (struct hp_stop_group){.stops = &all[i]};
        stops->groups.items[stops->groups.count - 1].count++;
    }
    if (stops->groups.count)
        qsort(stops->groups.items, stops->groups.count, sizeof *stops->groups.items,
              compare_groups);
}

void hp_stops_deinit(struct hp_stops *stops)
{
    free(stops->all.items);
    free(stops->groups.items);
}
