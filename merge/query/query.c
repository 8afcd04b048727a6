#include "merge/query/query.h"

#include "merge/gpu/activity.h"
#include "merge/input/collector_tables.h"
#include "merge/query/reanalyse.h"
#include "merge/query/unseen_mpi.h"
#include "merge/query/untold_pipes.h"
#include "merge/query/wrappers.h"
#include "merge/run/tables.h"

#include <stdlib.h>
#include <string.h>

/* What it takes to load the common span, and the result once that has been tried. */
struct hp_common_span {
    int64_t from_ns;
    char *region;
    bool was_tried;
    struct hp_query *query;
};

enum {
    /* Records that differ by less than one such part count as equally long. */
    PARTS_OF_RECORD = 50
};

static int check_ranks(const struct hp_run *run, const struct hp_selection *selection,
                       struct hp_error *err)
{
    struct hp_rank_set present = {0};
    bool any = false;
    for (size_t i = 0; i < run->ranks.count && !any; i++) {
        any = hp_selection_has(selection, run->ranks.items[i].rank);
        hp_rank_set_add(&present, run->ranks.items[i].rank, run->ranks.items[i].rank);
    }
    if (!any) {
        char *list = hp_rank_set_format(&present, 8);
        hp_fail(err, "none of those ranks is in the run; choose among %s", list);
        free(list);
    }
    hp_rank_set_deinit(&present);
    return any ? 0 : -1;
}

static int read_run(struct hp_query *query, const char *path, const struct hp_selection *selection,
                    struct hp_error *err)
{
    struct hp_run *run = &query->run;
    struct hp_merged_file *file = hp_merged_file_open(path, NULL, err);
    if (!file)
        return -1;
    bool cuts_time = selection->from_ns > 0 || selection->to_ns < INT64_MAX || selection->region;
    int status =
        hp_merged_file_read(file, cuts_time ? HP_READ_EVERYTHING : HP_READ_PROFILE, run, err);
    if (status == 0)
        status = check_ranks(run, selection, err);
    if (status == 0) {
        hp_mark_untold_pipes(run);
        query->site_callers = hp_callers_above_wrappers(run);
    }
    if (status == 0 && cuts_time)
        status = hp_reanalyse_selection(run, file, selection, err);
    hp_merged_file_close(file);
    return status;
}

/* The options begin with --trace, whose list begins with mpi if it has that. */
static bool leaves_out_mpi(const struct hp_run *run)
{
    for (size_t i = 0; i < run->options.count; i++) {
        const char *options = hp_run_text(run, run->options.items[i].text);
        if (*options && strncmp(options, "--trace mpi", strlen("--trace mpi")) != 0)
            return true;
    }
    return false;
}

static void select_ranks(struct hp_run *run, const struct hp_selection *selection)
{
    size_t kept = 0;
    for (size_t i = 0; i < run->ranks.count; i++) {
        if (!hp_selection_has(selection, run->ranks.items[i].rank))
            continue;
        if (run->pauses.count)
            run->pauses.items[kept] = run->pauses.items[i];
        run->ranks.items[kept++] = run->ranks.items[i];
    }
    run->ranks.count = kept;
    run->pauses.count = HP_MIN(run->pauses.count, kept);
}

static void select_waits(struct hp_wait_results *results, const struct hp_selection *selection)
{
    HP_KEEP_SELECTED_RANKS(results->wait_sums, selection);
    HP_KEEP_SELECTED_RANKS(results->helper_waits, selection);
    HP_KEEP_SELECTED_RANKS(results->causes, selection);
    HP_KEEP_SELECTED_RANKS(results->critical, selection);
    HP_KEEP_SELECTED_RANKS(results->replays, selection);
    HP_KEEP_SELECTED_RANKS(results->periods, selection);
}

static void select_traffic(struct hp_run *run, const struct hp_selection *selection)
{
    size_t kept = 0;
    for (size_t i = 0; i < run->pairs.count; i++) {
        struct hp_pair pair = run->pairs.items[i];
        if (hp_selection_has(selection, pair.src) || hp_selection_has(selection, pair.dst))
            run->pairs.items[kept++] = pair;
    }
    run->pairs.count = kept;

    kept = 0;
    for (size_t i = 0; i < run->accesses.count; i++)
        if (hp_selection_has(selection, run->accesses.items[i].origin))
            run->accesses.items[kept++] = run->accesses.items[i];
    run->accesses.count = kept;
}

static int64_t wall_time(const struct hp_query *query)
{
    int64_t begin = HP_TIME_LIMIT, end = -HP_TIME_LIMIT, longest = 0;
    HP_FOR_EACH_RANK (rank, query) {
        begin = HP_MIN(begin, rank->begin_ns);
        end = HP_MAX(end, rank->end_ns);
        longest = HP_MAX(longest, rank->wall_ns);
    }
    /* The time between two visits to a region is no part of it. */
    return query->is_of_region ? longest : HP_MAX(end - begin, 0);
}

/* This note comes first, since only so many are printed. */
static void note_unseen_mpi(struct hp_query *query)
{
    char *text = hp_unseen_mpi_describe(query);
    if (!text)
        return;
    query->has_unseen_mpi = true;
    hp_run_note(&query->run, "%s", text);
    free(text);
    struct hp_note_row *notes = query->run.notes.items;
    size_t last = query->run.notes.count - 1;
    struct hp_note_row note = notes[last];
    memmove(notes + 1, notes, last * sizeof *notes);
    notes[0] = note;
}

struct hp_query *hp_query_load(const char *path, const struct hp_selection *selection,
                               struct hp_error *err)
{
    struct hp_query *query = hp_alloc(1, sizeof *query);
    struct hp_run *run = &query->run;
    if (read_run(query, path, selection, err) < 0) {
        hp_query_destroy(query);
        return NULL;
    }
    select_waits(&run->wait_results, selection);
    hp_counter_tables_select(&run->counter_tables, selection);
    hp_collector_rows_select(run, selection);
    hp_code_select(&run->code, selection);
    hp_activity_select(&run->activity, selection);
    HP_KEEP_SELECTED_RANKS(run->thread_cpu, selection);
    HP_KEEP_SELECTED_RANKS(run->other_processes, selection);
    HP_KEEP_SELECTED_RANKS(run->final_polls, selection);
    HP_KEEP_SELECTED_RANKS(run->steps.loops, selection);
    HP_KEEP_SELECTED_RANKS(run->steps.summaries, selection);
    HP_KEEP_SELECTED_RANKS(run->steps.slow_steps, selection);
    select_traffic(run, selection);
    select_ranks(run, selection);

    query->path = hp_strdup(path);
    query->from_ns = selection->from_ns;
    query->to_ns = selection->to_ns;
    query->region = selection->region ? hp_strdup(selection->region) : NULL;
    query->predictions = &run->wait_results.predictions;
    query->is_of_interval = selection->from_ns > 0 || selection->to_ns < INT64_MAX;
    query->is_of_region = selection->region != NULL;
    query->wall_ns = wall_time(query);
    query->leaves_out_mpi = leaves_out_mpi(run);
    note_unseen_mpi(query);
    query->common_span = hp_alloc(1, sizeof *query->common_span);
    query->common_span->from_ns = selection->from_ns;
    query->common_span->region = selection->region ? hp_strdup(selection->region) : NULL;
    return query;
}

int64_t hp_query_common_end_ns(const struct hp_query *query)
{
    int64_t begin = HP_TIME_LIMIT, end = -HP_TIME_LIMIT, common = INT64_MAX;
    HP_FOR_EACH_RANK (rank, query) {
        begin = HP_MIN(begin, rank->begin_ns);
        end = HP_MAX(end, rank->end_ns);
        if (rank->ending != HP_ENDING_EXIT || rank->mpi_phase == HP_MPI_STARTED || rank->damaged)
            common = HP_MIN(common, rank->end_ns);
    }
    return common < end - (end - begin) / PARTS_OF_RECORD ? common : INT64_MAX;
}

const struct hp_query *hp_query_of_common_span(const struct hp_query *query)
{
    int64_t end_ns = hp_query_common_end_ns(query);
    struct hp_common_span *span = query->common_span;
    if (end_ns == INT64_MAX)
        return query;
    if (!span || span->was_tried)
        return span ? span->query : NULL;
    span->was_tried = true;
    struct hp_selection selection = {.from_ns = span->from_ns,
                                     .to_ns = end_ns,
                                     .region = span->region,
                                     .with_waits = query->run.wait_results.scope.count > 0};
    bool has_totals = false;
    HP_FOR_EACH_RANK (rank, query) {
        hp_rank_set_add(&selection.ranks, rank->rank, rank->rank);
        has_totals |= hp_rank_has_totals(rank);
    }
    if (!has_totals)
        span->query = hp_query_load(query->path, &selection, &(struct hp_error){""});
    hp_rank_set_deinit(&selection.ranks);
    return span->query;
}

void hp_query_destroy(struct hp_query *query)
{
    if (!query)
        return;
    hp_run_deinit(&query->run);
    if (query->common_span) {
        hp_query_destroy(query->common_span->query);
        free(query->common_span->region);
        free(query->common_span);
    }
    free(query->site_callers);
    free(query->path);
    free(query->region);
    free(query);
}
