#include "analysis/export/export.h"

#include "merge/query/reanalyse.h"
#include "merge/trace/indexed_table.h"

#include <inttypes.h>
#include <stdlib.h>

enum {
    RANGES_LISTED = 8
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
     .reads_profile = true,
     .package = "libsqlite3-dev",
     .write = WRITE_SQLITE},
    {.name = "folded",
     .summary = "Call stacks with microseconds, for flame graphs and speedscope",
     .suffixes = {".folded", ".folded.gz"},
     .kind = HP_TO_STREAM,
     .reads_profile = true,
     .write = hp_export_folded},
    {0},
};

typedef void notifier(const char *kind, const char *text);

void hp_export_ranks(struct hp_export *export,
                     void (*visit)(void *context, const struct hp_rank_trace *rank), void *context)
{
    for (size_t i = 0; i < export->query->run.ranks.count && !hp_export_failed(export); i++) {
        hp_progress_show(&export->progress, "writing ranks", (double)i,
                         (double)export->query->run.ranks.count);
        uint32_t row = hp_run_find_rank(export->run, export->query->run.ranks.items[i].rank);
        if (row == HP_NONE)
            continue;
        struct hp_rank_trace rank;
        hp_rank_trace_init(&rank, &export->reader, row);
        visit(context, &rank);
        hp_rank_trace_deinit(&rank);
    }
}

/* `ranks` gives each thread's row of the run's ranks. False if the call is not in the export. */
static bool find_end(const struct hp_export *export, const uint32_t *ranks, uint32_t thread,
                     struct hp_message_end *end)
{
    end->rank = ranks[thread];
    if (end->rank == HP_NONE)
        return false;
    const struct hp_rank_row *rank = &export->run->ranks.items[end->rank];
    end->thread = thread - (uint32_t)rank->threads.first;
    if (export->damaged_intervals &&
        hp_interval_overlaps(export->damaged_intervals[thread], end->begin_ns, end->end_ns))
        return false;
    return hp_selection_has(&export->options->selection, rank->rank) &&
           hp_interval_overlaps(export->interval, end->begin_ns, end->end_ns);
}

static struct hp_matched_message message_of(const struct hp_message_row *row)
{
    int64_t sent_ns = row->end_ns - row->transit_ns;
    return (struct hp_matched_message){.send = {.node = row->send_node,
                                                .begin_ns = sent_ns,
                                                .end_ns = sent_ns + row->send_length_ns,
                                                .op = row->send_operation},
                                       .receive = {.node = row->receive_node,
                                                   .begin_ns = row->end_ns - row->receive_length_ns,
                                                   .end_ns = row->end_ns,
                                                   .op = row->receive_operation},
                                       .bytes = row->bytes,
                                       .object = row->object,
                                       .tag = row->tag};
}

void hp_export_messages(struct hp_export *export,
                        void (*visit)(void *context, const struct hp_matched_message *message),
                        void *context)
{
    if (export->options->no_messages)
        return;
    const struct hp_run *run = export->run;
    uint32_t *ranks = hp_ranks_of_threads(run);
    for (uint32_t thread = 0; thread < run->threads.count && !hp_export_failed(export); thread++) {
        if (ranks[thread] == HP_NONE)
            continue;
        int32_t rank = run->ranks.items[ranks[thread]].rank;
        if (!hp_selection_has(&export->options->selection, rank))
            continue;
        hp_progress_show(&export->progress, "writing messages", thread, (double)run->threads.count);
        struct hp_row_cursor cursor;
        hp_row_cursor_init(&cursor, &export->reader, HP_MESSAGES, thread, export->interval, NULL);
        for (const struct hp_message_row *row;
             !hp_export_failed(export) && (row = hp_row_next(&cursor));) {
            struct hp_matched_message message = message_of(row);
            if (find_end(export, ranks, row->sender, &message.send) &&
                find_end(export, ranks, thread, &message.receive))
                visit(context, &message);
        }
        if (cursor.damaged_chunks)
            hp_rank_set_add(&export->damaged, rank, rank);
        hp_row_cursor_deinit(&cursor);
    }
    free(ranks);
}

struct hp_export_call hp_export_cut_call(const struct hp_export *export,
                                         const struct hp_event *event)
{
    struct hp_export_call call = {.event = event,
                                  .function = export->run->nodes.items[event->node].function,
                                  .begin_ns = hp_export_cut(export, event->begin_ns),
                                  .end_ns = hp_export_cut(export, event->end_ns),
                                  .began_earlier = event->begin_ns < export->interval.from_ns};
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

void hp_export_locate_damage(struct hp_export *export, const struct hp_event_cursor *cursor)
{
    if (!cursor->damaged_blocks)
        return;
    if (!export->damaged_intervals)
        export->damaged_intervals =
            hp_alloc(export->run->threads.count, sizeof(struct hp_interval));
    struct hp_interval damaged = {.from_ns = INT64_MAX};
    struct hp_event_cursor again;
    hp_event_cursor_init(&again, cursor->rank, cursor->thread.number, export->interval);
    for (const struct hp_event *event; (event = hp_event_next(&again));) {
        if (!event->damaged)
            continue;
        damaged.from_ns = HP_MIN(damaged.from_ns, event->begin_ns);
        damaged.to_ns = event->end_ns;
    }
    hp_event_cursor_deinit(&again);
    export->damaged_intervals[cursor->thread.index] = damaged;
}

void hp_export_close_cursor(struct hp_export *export, struct hp_event_cursor *cursor)
{
    hp_export_locate_damage(export, cursor);
    if (cursor->damaged_blocks)
        hp_rank_set_add(&export->damaged, cursor->rank->row->rank, cursor->rank->row->rank);
    hp_event_cursor_deinit(cursor);
}

int64_t hp_export_totals_since(const struct hp_export *export, const struct hp_rank_row *rank)
{
    if (!rank->profile_since)
        return HP_UNKNOWN;
    int64_t since = hp_run_instant(export->run, rank, rank->profile_since);
    return since < export->interval.to_ns ? HP_MAX(since, rank->begin_ns) : HP_UNKNOWN;
}

static int check_interval(const struct hp_export *export, struct hp_error *err)
{
    int64_t begin = INT64_MAX, end = 0;
    for (size_t i = 0; i < export->query->run.ranks.count; i++) {
        begin = HP_MIN(begin, export->query->run.ranks.items[i].begin_ns);
        end = HP_MAX(end, export->query->run.ranks.items[i].end_ns);
    }
    if (hp_interval_overlaps(export->interval, begin, end))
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

static void warn(struct hp_export *export, notifier *notify)
{
    if (!hp_summary(export->query)->complete)
        notify("warning", "The run is incomplete; this is what was recorded of it.");
    for (size_t i = 0; i < export->query->run.notes.count; i++)
        notify("note", hp_query_note(export->query, i));
    struct hp_rank_set in_profile_mode = {0};
    for (size_t i = 0; export->run && i < export->run->ranks.count; i++) {
        const struct hp_rank_row *rank = &export->run->ranks.items[i];
        if (hp_selection_has(&export->options->selection, rank->rank) &&
            hp_export_totals_since(export, rank) != HP_UNKNOWN)
            hp_rank_set_add(&in_profile_mode, rank->rank, rank->rank);
    }
    warn_about_ranks(notify, &in_profile_mode,
                     "what was recorded in profile mode has no events to export. Its totals are in "
                     "--format folded, and in the table PROFILE of --format sqlite.");
    warn_about_ranks(notify, &export->damaged,
                     "some events in the merged file are damaged, and are left out.");
    if (export->untimed) {
        char *line = hp_format("GPU events that were lost or have no times are left out: %" PRIu64
                               " of them.",
                               export->untimed);
        notify("warning", line);
        free(line);
    }
}

static int write_events(const struct hp_export_format *format, struct hp_export *export,
                        const struct hp_trace *trace, struct hp_error *err)
{
    export->trace = trace;
    export->run = trace->run;
    hp_trace_reader_init(&export->reader, trace);
    int status = format->write(export, err);
    hp_trace_reader_deinit(&export->reader);
    return status;
}

int hp_export_run(const struct hp_export_format *format, const struct hp_export_options *options,
                  const char *path, struct hp_destination *destination, notifier *notify,
                  struct hp_error *err)
{
    struct hp_selection selection = options->selection;
    struct hp_export export = {
        .options = options,
        .destination = destination,
        .interval = {.from_ns = selection.from_ns, .to_ns = selection.to_ns}};
    if (!format->reads_profile) {
        selection.from_ns = 0;
        selection.to_ns = INT64_MAX;
    }
    struct hp_query *query = hp_query_load(path, &selection, err);
    struct hp_trace *trace = NULL;
    export.query = query;
    hp_progress_init(&export.progress, "hprof-export");
    int status = query ? check_interval(&export, err) : -1;
    if (status == 0 && format->reads_events) {
        trace = hp_trace_open(path, err);
        status = trace ? write_events(format, &export, trace, err) : -1;
    } else if (status == 0) {
        status = format->write(&export, err);
    }
    hp_progress_clear(&export.progress);
    if (status == 0)
        status = hp_destination_commit(destination, err);
    if (status == 0)
        warn(&export, notify);
    hp_rank_set_deinit(&export.damaged);
    free(export.damaged_intervals);
    hp_trace_close(trace);
    hp_query_destroy(query);
    return status;
}
