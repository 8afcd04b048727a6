/* A SQLite database, with the tables and columns of Nsight Systems wherever that has them. */
#include "analysis/export/names.h"
#include "analysis/export/sqlite_database.h"
#include "analysis/export/value_tracks.h"
#include "analysis/profile/call_tree.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

/* Rows of ENUM_NSYS_EVENT_CLASS and ENUM_NSYS_EVENT_TYPE. */
enum {
    CLASS_CUDA_RUNTIME = 0,
    CLASS_CUDA_DRIVER = 1,
    CLASS_OS_RUNTIME = 27,
    CLASS_OPENMP = 78,
    TYPE_MARK = 34,
    TYPE_PUSH_POP = 59,
    TYPE_START_END = 60
};

struct sqlite_writer {
    struct hp_database database;
    struct hp_export *export;
    const struct hp_run *run;
    enum hp_mpi_role *roles;
    struct hp_export_launches launches;
    const struct hp_rank_row *rank;
    uint32_t thread;
    int64_t global_tid;
    int64_t calls, samples; /* so far, which gives their ids */
};

static int64_t object_or_null(const struct hp_event_op *op)
{
    return hp_sql_if(op->object != HP_NONE, op->object);
}

static int64_t peer_or_null(const struct hp_event_op *op)
{
    return hp_sql_if(op->peer >= 0, op->peer);
}

static int64_t tag_or_null(const struct hp_event_op *op)
{
    return hp_sql_if(hp_op_has_tag(op->op) && op->tag >= 0, op->tag);
}

static int64_t request_or_null(const struct hp_event_op *op)
{
    return hp_sql_if(op->request && op->op != HP_OP_POLL, op->request);
}

static void add_operations(struct sqlite_writer *writer, const struct hp_export_call *call)
{
    struct hp_database *database = &writer->database;
    for (size_t i = 0; !call->began_earlier && i < call->event->op_count; i++) {
        const struct hp_event_op *op = &call->event->ops[i];
        if (op->op == HP_OP_POLL)
            continue;
        HP_SQL_INTEGERS(database, HP_SQL_OPERATIONS, writer->calls);
        hp_sql_text(database, HP_SQL_OPERATIONS, hp_export_op_name(op->op));
        HP_SQL_INTEGERS(database, HP_SQL_OPERATIONS, object_or_null(op), peer_or_null(op),
                        tag_or_null(op), (int64_t)op->sent, (int64_t)op->received,
                        request_or_null(op));
    }
}

/* A call is one row, whatever its operations, so that plain sums are right. */
static void add_mpi_call(struct sqlite_writer *writer, const struct hp_export_call *call)
{
    struct hp_database *database = &writer->database;
    enum hp_mpi_role role = writer->roles[call->function];
    enum hp_sql_table_id table = HP_SQL_MPI_OTHER;
    if (role >= HP_MPI_NEIGHBOUR)
        table = HP_SQL_COLLECTIVES;
    else if (role == HP_MPI_POINT_TO_POINT)
        table = HP_SQL_P2P;
    else if (role == HP_MPI_START_OR_WAIT)
        table = HP_SQL_START_WAIT;
    writer->calls++;
    HP_SQL_INTEGERS(database, table, call->begin_ns, call->end_ns, writer->global_tid,
                    hp_sql_function(database, call->function), writer->calls, (int64_t)call->calls,
                    (int64_t)call->sent, (int64_t)call->received,
                    hp_sql_chain(database, call->event->node), call->event->unfinished);
    struct hp_event_op op = hp_export_first_op(call->event);
    bool has_size = call->event->op_count && op.op != HP_OP_POLL && op.op != HP_OP_PROBE &&
                    op.op != HP_OP_RECV_POST;
    if (table == HP_SQL_P2P)
        HP_SQL_INTEGERS(database, table, object_or_null(&op), tag_or_null(&op), peer_or_null(&op),
                        hp_sql_if(has_size, (int64_t)(op.sent + op.received)),
                        request_or_null(&op));
    else if (table == HP_SQL_COLLECTIVES)
        HP_SQL_INTEGERS(database, table, object_or_null(&op), peer_or_null(&op),
                        hp_sql_if(has_size, (int64_t)op.sent),
                        hp_sql_if(has_size, (int64_t)op.received), request_or_null(&op));
    else if (table == HP_SQL_START_WAIT)
        HP_SQL_INTEGERS(database, table, request_or_null(&op));
    add_operations(writer, call);
}

static void add_api_call(struct sqlite_writer *writer, const struct hp_export_call *call,
                         enum hp_sql_table_id table, int64_t class)
{
    struct hp_database *database = &writer->database;
    HP_SQL_INTEGERS(database, table, call->begin_ns, call->end_ns, class, writer->global_tid,
                    hp_sql_function(database, call->function),
                    hp_sql_chain(database, call->event->node), (int64_t)call->calls,
                    call->event->unfinished);
}

static void add_call(struct sqlite_writer *writer, const struct hp_event *event)
{
    struct hp_export_call call = hp_export_cut_call(writer->export, event);
    enum hp_frame_kind kind = writer->run->functions.items[call.function].kind;
    if (kind == HP_FRAME_MPI) {
        add_mpi_call(writer, &call);
    } else if (kind == HP_FRAME_CUDA) {
        const char *name = hp_export_function_name(writer->run, call.function);
        add_api_call(writer, &call, HP_SQL_RUNTIME,
                     strstr(name, "cuda") ? CLASS_CUDA_RUNTIME : CLASS_CUDA_DRIVER);
        int64_t correlation =
            (int64_t)hp_export_launches_add(&writer->launches, writer->thread, &call);
        HP_SQL_INTEGERS(&writer->database, HP_SQL_RUNTIME, correlation);
    } else if (kind == HP_FRAME_OS) {
        add_api_call(writer, &call, HP_SQL_OSRT, CLASS_OS_RUNTIME);
    } else if (kind == HP_FRAME_OPENMP) {
        add_api_call(writer, &call, HP_SQL_OPENMP, CLASS_OPENMP);
    } else {
        add_api_call(writer, &call, HP_SQL_OVERHEAD, HP_SQL_NULL);
    }
}

static void add_event(struct sqlite_writer *writer, const struct hp_event *event)
{
    struct hp_database *database = &writer->database;
    if (event->kind == HP_EVENT_CALL) {
        add_call(writer, event);
    } else if (event->kind == HP_EVENT_SAMPLE && !writer->export->options->no_stacks) {
        /* In Nsight Systems, cpuCycles is 1 for a sample that the timer took. */
        writer->samples++;
        HP_SQL_INTEGERS(database, HP_SQL_SAMPLES, writer->samples, event->begin_ns,
                        writer->global_tid, 1, hp_sql_chain(database, event->node),
                        (int64_t)event->weight_ns);
    } else if (event->kind == HP_EVENT_OFF_CPU || event->kind == HP_EVENT_RESUME) {
        HP_SQL_INTEGERS(database, HP_SQL_GAPS, hp_export_cut(writer->export, event->begin_ns),
                        hp_export_cut(writer->export, event->end_ns), writer->global_tid);
        hp_sql_text(database, HP_SQL_GAPS,
                    event->kind == HP_EVENT_OFF_CPU ? "off-cpu" : "not recorded");
    }
}

static void add_thread(struct sqlite_writer *writer, const struct hp_rank_trace *rank_trace,
                       uint32_t thread)
{
    struct hp_database *database = &writer->database;
    const struct hp_rank_row *rank = rank_trace->row;
    writer->thread = thread;
    writer->global_tid = hp_sql_global_tid(writer->run, rank, thread);
    char *name = hp_export_thread_name(writer->run, rank, thread);
    HP_SQL_INTEGERS(database, HP_SQL_THREAD_NAMES, hp_sql_string(database, name),
                    writer->global_tid);
    free(name);
    HP_SQL_INTEGERS(database, HP_SQL_THREAD_RANKS, writer->global_tid, rank->rank);
    HP_SQL_INTEGERS(database, HP_SQL_PROCESSES, hp_sql_global_pid(writer->run, rank, thread),
                    writer->run->threads.items[rank->threads.first + thread].pid);
    hp_sql_text(database, HP_SQL_PROCESSES,
                hp_query_text(writer->export->query, hp_summary(writer->export->query)->program));
    HP_SQL_INTEGERS(database, HP_SQL_PROCESSES, rank->rank);

    struct hp_event_cursor cursor;
    hp_event_cursor_init(&cursor, rank_trace, thread, writer->export->interval);
    for (const struct hp_event *event;
         !hp_export_failed(writer->export) && (event = hp_event_next(&cursor));)
        add_event(writer, event);
    hp_export_close_cursor(writer->export, &cursor);
}

/* Queries look for a name in `text` or behind `textId`, so both have it. */
static void add_region(void *context, const struct hp_region_slice *cut)
{
    struct sqlite_writer *writer = context;
    struct hp_database *database = &writer->database;
    const struct hp_region *region = &cut->region;
    bool is_mark = region->shape == HP_REGION_MARK;
    int64_t type = region->nested ? TYPE_PUSH_POP : TYPE_START_END;
    HP_SQL_INTEGERS(database, HP_SQL_NVTX, cut->slice.begin_ns,
                    hp_sql_if(!is_mark && !cut->untimed, cut->slice.end_ns),
                    is_mark ? TYPE_MARK : type);
    hp_sql_text(database, HP_SQL_NVTX, hp_export_function_name(writer->run, cut->slice.function));
    int64_t end_tid = hp_sql_global_tid(writer->run, writer->rank, region->end_thread);
    HP_SQL_INTEGERS(database, HP_SQL_NVTX,
                    hp_sql_global_tid(writer->run, writer->rank, region->thread),
                    hp_sql_if(region->end_thread != region->thread, end_tid),
                    hp_sql_function(database, cut->slice.function), 0, !cut->slice.began_earlier,
                    hp_sql_if(region->bytes, (int64_t)region->bytes));
}

static void add_point(void *context, const struct hp_track_point *point)
{
    struct sqlite_writer *writer = context;
    HP_SQL_INTEGERS(&writer->database, HP_SQL_TRACKS, writer->rank->rank, point->ns, point->end_ns);
    hp_sql_text(&writer->database, HP_SQL_TRACKS, point->name);
    hp_sql_text(&writer->database, HP_SQL_TRACKS, point->unit);
    hp_sql_real(&writer->database, HP_SQL_TRACKS, point->value);
    if (point->owner == HP_TRACK_OF_GPU)
        hp_sql_add_gpu_metric(&writer->database, point);
}

static void add_rank(void *context, const struct hp_rank_trace *rank_trace)
{
    struct sqlite_writer *writer = context;
    struct hp_database *database = &writer->database;
    const struct hp_rank_row *rank = writer->rank = rank_trace->row;
    HP_SQL_INTEGERS(database, HP_SQL_RANKS, rank->rank);
    hp_sql_text(database, HP_SQL_RANKS,
                hp_run_text(writer->run, writer->run->hosts.items[rank->host].name));
    HP_SQL_INTEGERS(database, HP_SQL_RANKS, rank->begin_ns, rank->end_ns, rank->complete,
                    (int64_t)rank->events_lost, hp_export_totals_since(writer->export, rank));
    for (uint32_t thread = 0; thread < rank->threads.count; thread++)
        if (hp_thread_counts(writer->run, rank, thread))
            add_thread(writer, rank_trace, thread);
    hp_region_slices_visit(writer->export, rank_trace, add_region, writer);
    hp_sql_add_gpu_work(database, &writer->launches, rank);
    hp_value_tracks_visit(writer->export, rank, add_point, writer);
}

static void add_message(void *context, const struct hp_matched_message *message)
{
    struct sqlite_writer *writer = context;
    const struct hp_export *export = writer->export;
    const struct hp_message_end *send = &message->send, *receive = &message->receive;
    const struct hp_rank_row *from = &export->run->ranks.items[send->rank];
    const struct hp_rank_row *to = &export->run->ranks.items[receive->rank];
    HP_SQL_INTEGERS(&writer->database, HP_SQL_MESSAGES, from->rank, to->rank,
                    hp_sql_global_tid(export->run, from, send->thread),
                    hp_sql_global_tid(export->run, to, receive->thread),
                    hp_export_cut(export, send->begin_ns), hp_export_cut(export, send->end_ns),
                    hp_export_cut(export, receive->begin_ns),
                    hp_export_cut(export, receive->end_ns), message->object, message->tag,
                    (int64_t)message->bytes);
}

static void add_objects(struct sqlite_writer *writer)
{
    static const char *const kinds[] = {[HP_OBJECT_COMM] = "communicator",
                                        [HP_OBJECT_INTERCOMM] = "inter-communicator",
                                        [HP_OBJECT_WINDOW] = "window",
                                        [HP_OBJECT_FILE] = "file"};
    struct hp_database *database = &writer->database;
    const struct hp_run *run = writer->run;
    for (uint32_t i = 0; i < run->objects.count; i++) {
        const struct hp_run_object_row *object = &run->objects.items[i];
        char *name = hp_export_object_name(run, i);
        HP_SQL_INTEGERS(database, HP_SQL_OBJECTS, i);
        hp_sql_text(database, HP_SQL_OBJECTS, kinds[object->kind]);
        hp_sql_text(database, HP_SQL_OBJECTS, name);
        hp_sql_text(database, HP_SQL_OBJECTS, hp_run_text(run, object->creator));
        HP_SQL_INTEGERS(database, HP_SQL_OBJECTS, object->size);
        free(name);
        for (size_t j = 0; j < object->members.count; j++) {
            struct hp_member_row row = run->members.items[object->members.first + j];
            HP_SQL_INTEGERS(database, HP_SQL_MEMBERS, i, hp_sql_if(row.first >= 0, row.first),
                            row.stride, row.count);
        }
    }
}

static void add_profile(struct sqlite_writer *writer)
{
    struct hp_database *database = &writer->database;
    const struct hp_query *query = writer->export->query;
    for (size_t i = 0; i < query->run.ranks.count; i++) {
        const struct hp_rank_row *rank = &query->run.ranks.items[i];
        for (const struct hp_profile_row *spent = hp_profile_rows_of(query, rank);
             spent < hp_profile_rows_of(query, rank) + rank->profile.count; spent++) {
            if (spent->node >= writer->run->nodes.count)
                continue;
            uint32_t function = writer->run->nodes.items[spent->node].function;
            enum hp_frame_kind kind = writer->run->functions.items[function].kind;
            bool counted = kind == HP_FRAME_MPI || kind == HP_FRAME_CUDA;
            HP_SQL_INTEGERS(database, HP_SQL_PROFILE, rank->rank,
                            hp_sql_function(database, function));
            hp_sql_text(database, HP_SQL_PROFILE, hp_frame_kind_name(kind));
            HP_SQL_INTEGERS(database, HP_SQL_PROFILE, hp_sql_chain(database, spent->node),
                            spent->self_ns, hp_sql_if(counted, (int64_t)spent->calls),
                            hp_sql_if(kind == HP_FRAME_MPI, (int64_t)spent->sent),
                            hp_sql_if(kind == HP_FRAME_MPI, (int64_t)spent->received));
        }
    }
}

static void add_summary(struct sqlite_writer *writer)
{
    const struct hp_query *query = writer->export->query;
    struct hp_interval interval = writer->export->interval;
    char *from = hp_format("%" PRId64, interval.from_ns),
         *to = hp_format("%" PRId64, interval.to_ns);
    const char *const metadata[][2] = {
        {"EXPORT_PRODUCT_NAME", "hprof"},
        {"EXPORT_PRODUCT_VERSION", HP_VERSION},
        {"EXPORT_SCHEMA_VERSION", HP_SQL_SCHEMA_VERSION},
        {"EXPORT_FROM_NS", interval.from_ns ? from : ""},
        {"EXPORT_TO_NS", interval.to_ns < INT64_MAX ? to : ""},
        {"RUN_COMMAND", hp_query_text(query, hp_summary(query)->command)},
        {"RUN_LABEL", hp_query_text(query, hp_summary(query)->label)},
        {"RUN_STARTED", hp_query_text(query, hp_summary(query)->started)},
        {"RUN_MPI_LIBRARY", hp_query_text(query, hp_summary(query)->mpi_library)},
        {"RUN_COMPLETE", hp_summary(query)->complete ? "true" : "false"},
    };
    for (size_t i = 0; i < HP_COUNT_OF(metadata); i++) {
        if (!*metadata[i][1])
            continue;
        hp_sql_text(&writer->database, HP_SQL_META, metadata[i][0]);
        hp_sql_text(&writer->database, HP_SQL_META, metadata[i][1]);
    }
    for (size_t i = 0; i < query->run.notes.count; i++)
        hp_sql_text(&writer->database, HP_SQL_NOTES, hp_query_note(query, i));
    free(from);
    free(to);
}

int hp_export_sqlite(struct hp_export *export, struct hp_error *err)
{
    struct sqlite_writer writer = {.export = export,
                                   .run = export->run,
                                   .roles = hp_export_mpi_roles(export->run),
                                   .launches.export = export};
    hp_database_init(&writer.database, export);
    add_summary(&writer);
    add_objects(&writer);
    add_profile(&writer);
    hp_export_ranks(export, add_rank, &writer);
    hp_export_messages(export, add_message, &writer);
    hp_database_deinit(&writer.database);
    free(writer.roles);
    return hp_destination_check(export->destination, err);
}
