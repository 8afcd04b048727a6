#include "analysis/export/export.h"

#include "merge/query/window.h"

#include <inttypes.h>
#include <stdlib.h>

enum {
    RANGES_LISTED = 8,
    MESSAGES_PER_PROGRESS = 4096
};

#ifdef HP_HAVE_OTF2
#define WRITE_OTF2 hp_export_otf2
#else
#define WRITE_OTF2 NULL
#endif

#ifdef HP_HAVE_SQLITE
#define WRITE_SQLITE hp_export_sqlite
#else
#define WRITE_SQLITE NULL
#endif

const struct hp_export_format hp_export_formats[] = {
    {.name = "chrome",
     .summary = "Trace-event JSON for Perfetto, with messages and launches as flows",
     .suffixes = {".json", ".json.gz"},
     .kind = HP_TO_STREAM,
     .reads_events = true,
     .write = hp_export_chrome},
    {.name = "otf2",
     .summary = "An OTF2 archive for Vampir and ViTE; PATH is a folder",
     .suffixes = {".otf2"},
     .kind = HP_TO_FOLDER,
     .reads_events = true,
     .package = "libotf2-trace-dev",
     .write = WRITE_OTF2},
    {.name = "sqlite",
     .summary = "A database with the tables and columns of Nsight Systems",
     .suffixes = {".sqlite", ".sqlite3", ".db"},
     .kind = HP_TO_FILE,
     .reads_events = true,
     .reads_costs = true,
     .package = "libsqlite3-dev",
     .write = WRITE_SQLITE},
    {.name = "folded",
     .summary = "Call stacks with microseconds, for flame graphs and speedscope",
     .suffixes = {".folded", ".folded.gz"},
     .kind = HP_TO_STREAM,
     .reads_costs = true,
     .write = hp_export_folded},
    {0},
};

typedef void notifier(const char *kind, const char *text);

void hp_export_ranks(struct hp_export *job,
                     void (*visit)(void *context, const struct hp_rank_trace *rank), void *context)
{
    for (size_t i = 0; i < job->profile->run.ranks.count && !hp_export_failed(job); i++) {
        hp_progress_show(&job->progress, "writing ranks", (double)i,
                         (double)job->profile->run.ranks.count);
        uint32_t row = hp_run_find_rank(job->run, job->profile->run.ranks.items[i].rank);
        if (row == HP_NONE)
            continue;
        struct hp_rank_trace rank;
        hp_rank_trace_init(&rank, &job->reader, row);
        visit(context, &rank);
        hp_rank_trace_deinit(&rank);
    }
}

struct message_visit {
    struct hp_export *job;
    void (*visit)(void *context, const struct hp_matched_message *message);
    void *context;
    uint64_t count, total; /* visited so far, and in the whole run */
};

static bool pass_message(void *context, const struct hp_matched_message *message)
{
    struct message_visit *state = context;
    struct hp_export *job = state->job;
    state->count++;
    if (state->count % MESSAGES_PER_PROGRESS == 0)
        hp_progress_show(&job->progress, "reading messages", (double)state->count,
                         (double)state->total);
    if (hp_interval_overlaps(job->span, message->send.begin_ns, message->send.end_ns) &&
        hp_interval_overlaps(job->span, message->receive.begin_ns, message->receive.end_ns))
        state->visit(state->context, message);
    return !hp_export_failed(job);
}

void hp_export_messages(struct hp_export *job,
                        void (*visit)(void *context, const struct hp_matched_message *message),
                        void *context)
{
    if (job->options->no_messages || hp_export_failed(job))
        return;
    struct message_visit state = {.job = job, .visit = visit, .context = context};
    for (size_t i = 0; i < job->run->pairs.count; i++)
        state.total += job->run->pairs.items[i].matched;
    hp_messages_walk(job->trace, &(struct hp_message_query){.ranks = &job->options->selection.ranks,
                                                            .both_ends = true,
                                                            .span = job->span,
                                                            .visit = pass_message,
                                                            .context = &state});
}

struct hp_export_call hp_export_cut_call(const struct hp_export *job, const struct hp_event *event)
{
    struct hp_export_call call = {.event = event,
                                  .function = job->run->nodes.items[event->node].function,
                                  .begin_ns = hp_export_cut(job, event->begin_ns),
                                  .end_ns = hp_export_cut(job, event->end_ns),
                                  .began_earlier = event->begin_ns < job->span.from_ns};
    if (call.began_earlier)
        return call;
    call.calls = event->calls;
    for (size_t i = 0; i < event->op_count; i++) {
        call.sent += event->ops[i].sent;
        call.received += event->ops[i].received;
    }
    return call;
}

struct hp_event_op hp_export_first_op(const struct hp_event *call)
{
    const struct hp_unfinished_row *awaited = call->awaited;
    if (call->op_count)
        return call->ops[0];
    if (!awaited)
        return (struct hp_event_op){.object = HP_NONE, .peer = HP_PEER_NONE};
    bool names_peer = awaited->op == HP_OP_NONE && awaited->peer != HP_PEER_NONE;
    return (struct hp_event_op){.op = names_peer ? HP_OP_PROBE : awaited->op,
                                .object = awaited->object,
                                .peer = awaited->peer,
                                .tag = awaited->tag};
}

void hp_export_close_cursor(struct hp_export *job, struct hp_event_cursor *cursor)
{
    if (cursor->damaged_blocks)
        hp_rank_set_add(&job->damaged, cursor->rank->row->rank, cursor->rank->row->rank);
    hp_event_cursor_deinit(cursor);
}

int64_t hp_export_totals_since(const struct hp_export *job, const struct hp_rank_row *rank)
{
    if (!rank->profile_since)
        return HP_UNKNOWN;
    int64_t since = hp_run_instant(job->run, rank, rank->profile_since);
    return since < job->span.to_ns ? HP_MAX(since, rank->begin_ns) : HP_UNKNOWN;
}

static int check_interval(const struct hp_export *job, struct hp_error *err)
{
    int64_t begin = INT64_MAX, end = 0;
    for (size_t i = 0; i < job->profile->run.ranks.count; i++) {
        begin = HP_MIN(begin, job->profile->run.ranks.items[i].begin_ns);
        end = HP_MAX(end, job->profile->run.ranks.items[i].end_ns);
    }
    if (hp_interval_overlaps(job->span, begin, end))
        return 0;
    return hp_fail(err, "nothing ran in that span of time; choose one between %.6g s and %.6g s",
                   (double)begin / 1e9, (double)end / 1e9);
}

/* Empties the set. */
static void warn_about_ranks(notifier *notify, struct hp_rank_set *ranks, const char *text)
{
    if (ranks->count) {
        char *list = hp_rank_set_format(ranks, RANGES_LISTED);
        char *line = hp_format("Rank%s %s: %s", hp_rank_set_size(ranks) > 1 ? "s" : "", list, text);
        notify("warning", line);
        free(line);
        free(list);
    }
    hp_rank_set_deinit(ranks);
}

static void warn(struct hp_export *job, notifier *notify)
{
    if (!hp_summary(job->profile)->complete)
        notify("warning", "The run is incomplete; this is what was recorded of it.");
    for (size_t i = 0; i < job->profile->run.notes.count; i++)
        notify("note", hp_query_note(job->profile, i));
    struct hp_rank_set in_profile_mode = {0};
    for (size_t i = 0; job->run && i < job->run->ranks.count; i++) {
        const struct hp_rank_row *rank = &job->run->ranks.items[i];
        if (hp_selection_has(&job->options->selection, rank->rank) &&
            hp_export_totals_since(job, rank) != HP_UNKNOWN)
            hp_rank_set_add(&in_profile_mode, rank->rank, rank->rank);
    }
    warn_about_ranks(notify, &in_profile_mode,
                     "what was recorded in profile mode has no events to export. Its totals are in "
                     "--format folded, and in the table PROFILE of --format sqlite.");
    warn_about_ranks(notify, &job->damaged,
                     "some events in the merged file are damaged, and are left out.");
    if (job->untimed) {
        char *line = hp_format("GPU events that were lost or have no times are left out: %" PRIu64
                               " of them.",
                               job->untimed);
        notify("warning", line);
        free(line);
    }
}

static int write_events(const struct hp_export_format *format, struct hp_export *job,
                        const struct hp_trace *trace, struct hp_error *err)
{
    job->trace = trace;
    job->run = trace->run;
    hp_trace_reader_init(&job->reader, trace);
    int status = format->write(job, err);
    hp_trace_reader_deinit(&job->reader);
    return status;
}

int hp_export_run(const struct hp_export_format *format, const struct hp_export_options *options,
                  const char *path, struct hp_destination *destination, notifier *notify,
                  struct hp_error *err)
{
    struct hp_selection selection = options->selection;
    struct hp_export job = {.options = options,
                            .destination = destination,
                            .span = {.from_ns = selection.from_ns, .to_ns = selection.to_ns}};
    if (!format->reads_costs) {
        selection.from_ns = 0;
        selection.to_ns = INT64_MAX;
    }
    struct hp_query *query = hp_query_load(path, &selection, err);
    struct hp_trace *trace = NULL;
    job.profile = query;
    hp_progress_init(&job.progress, "hprof-export");
    int status = query ? check_interval(&job, err) : -1;
    if (status == 0 && format->reads_events) {
        trace = hp_trace_open(path, err);
        status = trace ? write_events(format, &job, trace, err) : -1;
    } else if (status == 0) {
        status = format->write(&job, err);
    }
    hp_progress_clear(&job.progress);
    if (status == 0)
        status = hp_destination_commit(destination, err);
    if (status == 0)
        warn(&job, notify);
    hp_rank_set_deinit(&job.damaged);
    hp_trace_close(trace);
    hp_query_destroy(query);
    return status;
}
