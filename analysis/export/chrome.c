/* Chrome's trace-event JSON, an event to a line. A rank is a process, with its rank as the pid. */
#include "analysis/export/flame.h"
#include "analysis/export/names.h"
#include "analysis/export/stream.h"
#include "analysis/export/subtracks.h"
#include "analysis/export/value_tracks.h"
#include "analysis/profile/call_tree.h"
#include "analysis/table/json_emitter.h"
#include "analysis/text/format.h"

#include <stdio.h>
#include <stdlib.h>

enum {
    NS_DIGITS_OF_US = 3,
    MAX_OPS_LISTED = 16
};

struct track {
    int64_t pid, tid;
};

struct chrome {
    struct hp_export *export;
    const struct hp_run *run;
    struct hp_json json;
    char **object_names; /* by object; NULL until it is needed */
    const struct hp_rank_trace *rank;
    uint32_t thread;
    struct hp_export_launches launches;
    struct track track;
    char *track_name; /* until the track has an event, so that empty tracks are left out */
    int64_t next_tid, flow_count;
    bool has_args; /* the open event has begun its "args" */
};

static const char *function_name(const struct chrome *chrome, uint32_t function)
{
    return hp_export_function_name(chrome->run, function);
}

/* Microseconds, with every nanosecond. */
static void add_time(struct chrome *chrome, const char *key, int64_t ns)
{
    hp_json_decimal(&chrome->json, key, ns, NS_DIGITS_OF_US);
}

static void begin_on(struct chrome *chrome, struct track track, const char *phase, const char *name,
                     const char *category, int64_t ns)
{
    struct hp_json *json = &chrome->json;
    hp_json_newline(json);
    hp_json_object(json, NULL);
    hp_json_text(json, "ph", phase);
    hp_json_text(json, "name", name);
    hp_json_text(json, "cat", category);
    hp_json_integer(json, "pid", track.pid);
    hp_json_integer(json, "tid", track.tid);
    add_time(chrome, "ts", ns);
}

/* The emitter, inside the event's "args", which an event without arguments lacks. */
static struct hp_json *args_of(struct chrome *chrome)
{
    if (!chrome->has_args)
        hp_json_object(&chrome->json, "args");
    chrome->has_args = true;
    return &chrome->json;
}

static void add_count(struct chrome *chrome, const char *key, uint64_t count)
{
    hp_json_integer(args_of(chrome), key, (int64_t)HP_MIN(count, INT64_MAX));
}

static void end_event(struct chrome *chrome)
{
    if (chrome->has_args)
        hp_json_end_object(&chrome->json);
    hp_json_end_object(&chrome->json);
    chrome->has_args = false;
}

/* Names the process or the thread, and sets its place in the viewer's order. */
static void write_metadata(struct chrome *chrome, bool is_process, const char *name)
{
    begin_on(chrome, chrome->track, "M", is_process ? "process_name" : "thread_name", "__metadata",
             0);
    hp_json_text(args_of(chrome), "name", name);
    end_event(chrome);
    begin_on(chrome, chrome->track, "M", is_process ? "process_sort_index" : "thread_sort_index",
             "__metadata", 0);
    hp_json_integer(args_of(chrome), "sort_index",
                    is_process ? chrome->track.pid : chrome->track.tid);
    end_event(chrome);
}

static void begin_event(struct chrome *chrome, const char *phase, const char *name,
                        const char *category, int64_t ns)
{
    if (chrome->track_name) {
        write_metadata(chrome, false, chrome->track_name);
        free(chrome->track_name);
        chrome->track_name = NULL;
    }
    begin_on(chrome, chrome->track, phase, name, category, ns);
}

static void begin_slice(struct chrome *chrome, const char *name, const char *category,
                        int64_t begin_ns, int64_t end_ns)
{
    begin_event(chrome, "X", name, category, begin_ns);
    add_time(chrome, "dur", end_ns - begin_ns);
}

/* Takes ownership of the name. */
static void open_track(struct chrome *chrome, struct track track, char *name)
{
    free(chrome->track_name);
    chrome->track = track;
    chrome->track_name = name;
}

/* Perfetto tells threads apart by tid alone, so each is unique, and none is a pid. */
static int64_t first_tid(const struct hp_run *run)
{
    return (int64_t)run->ranks.items[run->ranks.count - 1].rank + 1;
}

static struct track track_of(const struct chrome *chrome, const struct hp_rank_row *rank,
                             uint32_t thread)
{
    return (struct track){.pid = rank->rank,
                          .tid = first_tid(chrome->run) + (int64_t)rank->threads.first + thread};
}

static void enter(void *context, uint32_t function, int64_t ns)
{
    begin_event(context, "B", function_name(context, function), "stack", ns);
    end_event(context);
}

static void leave(void *context, uint32_t function, int64_t ns)
{
    begin_event(context, "E", function_name(context, function), "stack", ns);
    end_event(context);
}

static void write_gap(void *context, enum hp_export_gap gap, int64_t begin_ns, int64_t end_ns)
{
    begin_slice(context, hp_export_gap_names[gap],
                gap == HP_EXPORT_GAP_OFF_CPU ? "off-cpu" : "no-events", begin_ns, end_ns);
    end_event(context);
}

static void add_object(struct chrome *chrome, uint32_t object)
{
    if (object == HP_NONE)
        return;
    if (!chrome->object_names[object])
        chrome->object_names[object] = hp_export_object_name(chrome->run, object);
    enum hp_object_kind kind = chrome->run->objects.items[object].kind;
    const char *key = kind == HP_OBJECT_WINDOW ? "window" : "comm";
    hp_json_text(args_of(chrome), kind == HP_OBJECT_FILE ? "file" : key,
                 chrome->object_names[object]);
}

static void add_peer_and_tag(struct chrome *chrome, const struct hp_event_op *op)
{
    if (op->peer >= 0)
        add_count(chrome, op->op == HP_OP_COLLECTIVE ? "root" : "peer", (uint64_t)op->peer);
    else if (op->peer == HP_PEER_ANY)
        hp_json_text(args_of(chrome), "peer", "any");
    if (hp_op_has_tag(op->op) && op->tag >= 0)
        add_count(chrome, "tag", (uint64_t)op->tag);
    else if (hp_op_has_tag(op->op))
        hp_json_text(args_of(chrome), "tag", "any");
}

static void add_ops(struct chrome *chrome, const struct hp_event *event)
{
    size_t listed = HP_MIN(event->op_count, MAX_OPS_LISTED);
    struct hp_json *json = args_of(chrome);
    hp_json_array(json, "operations");
    for (size_t i = 0; i < listed; i++) {
        const struct hp_event_op *op = &event->ops[i];
        hp_json_object(json, NULL);
        hp_json_text(json, "op", hp_export_op_name(op->op));
        add_peer_and_tag(chrome, op);
        if (op->sent || op->received)
            add_count(chrome, "bytes", op->sent + op->received);
        hp_json_end_object(json);
    }
    hp_json_end_array(json);
    if (listed < event->op_count)
        add_count(chrome, "operations_not_listed", event->op_count - listed);
}

static void write_call(void *context, const struct hp_export_call *call)
{
    struct chrome *chrome = context;
    const struct hp_event *event = call->event;
    begin_slice(chrome, function_name(chrome, call->function),
                hp_frame_kind_name(chrome->run->functions.items[call->function].kind),
                call->begin_ns, call->end_ns);
    if (call->calls != 1)
        add_count(chrome, "calls", call->calls);
    if (call->sent)
        add_count(chrome, "bytes_sent", call->sent);
    if (call->received)
        add_count(chrome, "bytes_received", call->received);
    struct hp_event_op first = hp_export_first_op(event);
    add_object(chrome, first.object);
    if (event->op_count > 1)
        add_ops(chrome, event);
    else
        add_peer_and_tag(chrome, &first);
    if (event->unfinished)
        hp_json_boolean(args_of(chrome), "unfinished", true);
    end_event(chrome);
    hp_export_launches_add(&chrome->launches, chrome->thread, call);
}

/* One end of a flow belongs to the slice around its time, so that lies just inside the slice. */
struct anchor {
    struct track track;
    int64_t ns;
};

static struct anchor anchor_in(struct track track, int64_t begin_ns, int64_t end_ns, bool at_end)
{
    int64_t inset = end_ns - begin_ns > 1;
    return (struct anchor){.track = track,
                           .ns = at_end && inset ? end_ns - inset : begin_ns + inset};
}

/* Leaves the flow's last event open for arguments. */
static void begin_flow(struct chrome *chrome, const char *name, const char *category,
                       struct anchor from, struct anchor to)
{
    begin_on(chrome, from.track, "s", name, category, from.ns);
    hp_json_integer(&chrome->json, "id", ++chrome->flow_count);
    end_event(chrome);
    begin_on(chrome, to.track, "f", name, category, to.ns);
    hp_json_text(&chrome->json, "bp", "e");
    hp_json_integer(&chrome->json, "id", chrome->flow_count);
}

static struct anchor message_anchor(const struct chrome *chrome, const struct hp_message_end *end,
                                    bool at_end)
{
    return anchor_in(track_of(chrome, &chrome->run->ranks.items[end->rank], end->thread),
                     hp_export_cut(chrome->export, end->begin_ns),
                     hp_export_cut(chrome->export, end->end_ns), at_end);
}

static void write_message(void *context, const struct hp_matched_message *message)
{
    struct chrome *chrome = context;
    begin_flow(chrome, "message", "message", message_anchor(chrome, &message->send, false),
               message_anchor(chrome, &message->receive, true));
    add_count(chrome, "bytes", message->bytes);
    end_event(chrome);
}

static void open_subtrack(void *context, const char *name)
{
    struct chrome *chrome = context;
    open_track(chrome, (struct track){.pid = chrome->track.pid, .tid = chrome->next_tid++},
               hp_strdup(name));
}

static void begin_slice_or_instant(struct chrome *chrome, const struct hp_slice *slice,
                                   const char *category, bool is_instant)
{
    const char *name = function_name(chrome, slice->function);
    if (is_instant) {
        begin_event(chrome, "i", name, category, slice->begin_ns);
        hp_json_text(&chrome->json, "s", "t");
    } else {
        begin_slice(chrome, name, category, slice->begin_ns, slice->end_ns);
    }
    if (slice->began_earlier)
        add_count(chrome, "calls", 0);
}

static void write_region(void *context, const struct hp_region_slice *cut)
{
    struct chrome *chrome = context;
    enum hp_region_shape shape = cut->region.shape;
    begin_slice_or_instant(chrome, &cut->slice, "region", cut->untimed || shape == HP_REGION_MARK);
    if (cut->region.bytes)
        add_count(chrome, "bytes", cut->region.bytes);
    if (shape == HP_REGION_NO_END)
        hp_json_boolean(args_of(chrome), "unfinished", true);
    if (shape == HP_REGION_NO_BEGINNING)
        hp_json_boolean(args_of(chrome), "beginning_not_recorded", true);
    end_event(chrome);
}

static void add_triple(struct chrome *chrome, const char *key, const uint32_t *values)
{
    struct hp_json *json = args_of(chrome);
    hp_json_array(json, key);
    for (int i = 0; i < 3; i++)
        hp_json_integer(json, NULL, values[i]);
    hp_json_end_array(json);
}

static void write_work(void *context, const struct hp_gpu_slice *work)
{
    struct chrome *chrome = context;
    const struct hp_gpu_row *row = &work->item.row;
    begin_slice_or_instant(chrome, &work->slice, hp_export_gpu_kind_name(row->kind),
                           row->kind == HP_GPU_ALLOCATE || row->kind == HP_GPU_FREE);
    if (row->kind == HP_GPU_KERNEL) {
        add_triple(chrome, "grid", row->grid);
        add_triple(chrome, "block", row->block);
        add_count(chrome, "registers", row->registers);
        add_count(chrome, "shared_bytes",
                  (uint64_t)row->static_shared_bytes + row->dynamic_shared_bytes);
    } else if (row->kind != HP_GPU_SYNC) {
        add_count(chrome, row->kind == HP_GPU_FAULT ? "faults" : "bytes", row->bytes);
    }
    if (row->graph)
        add_count(chrome, "graph", row->graph);
    if (work->item.region != HP_NONE)
        hp_json_text(args_of(chrome), "region",
                     function_name(chrome, chrome->run->nodes.items[work->item.region].function));
    end_event(chrome);
    if (!work->launch.id || !hp_gpu_kind_is_busy(row->kind))
        return;
    struct anchor from = anchor_in(track_of(chrome, chrome->rank->row, work->launch.thread),
                                   work->launch.begin_ns, work->launch.end_ns, false);
    begin_flow(chrome, "launch", "launch", from,
               anchor_in(chrome->track, work->slice.begin_ns, work->slice.end_ns, false));
    end_event(chrome);
}

static void write_point(void *context, const struct hp_track_point *point)
{
    struct chrome *chrome = context;
    struct track process = {.pid = chrome->track.pid, .tid = chrome->track.pid};
    begin_on(chrome, process, "C", point->name, "counter", point->ns);
    /* hp_json_real has too few digits for every byte of a large memory. */
    hp_json_verbatim(args_of(chrome), point->unit, hp_format_short("%.15g", point->value).text);
    end_event(chrome);
}

static void write_rank(void *context, const struct hp_rank_trace *rank_trace)
{
    struct chrome *chrome = context;
    const struct hp_rank_row *rank = rank_trace->row;
    chrome->rank = rank_trace;
    char *name = hp_format("rank %d (%s)", rank->rank,
                           hp_run_text(chrome->run, chrome->run->hosts.items[rank->host].name));
    open_track(chrome, track_of(chrome, rank, 0), NULL);
    write_metadata(chrome, true, name);
    free(name);
    for (uint32_t thread = 0; thread < rank->threads.count; thread++) {
        chrome->thread = thread;
        open_track(chrome, track_of(chrome, rank, thread),
                   hp_export_thread_name(chrome->run, rank, thread));
        hp_flame_walk(chrome->export, rank_trace, thread,
                      &(struct hp_flame_visitor){.enter = enter,
                                                 .leave = leave,
                                                 .call = write_call,
                                                 .gap = write_gap,
                                                 .context = chrome});
    }
    struct hp_subtrack_visitor subtracks = {
        .open = open_subtrack, .region = write_region, .work = write_work, .context = chrome};
    hp_subtracks_visit_regions(chrome->export, rank_trace, &subtracks);
    hp_subtracks_visit_gpu(&chrome->launches, rank, &subtracks);
    hp_value_tracks_visit_closed(chrome->export, rank, write_point, chrome);
}

static void write_summary(struct hp_json *json, const struct hp_query *query)
{
    const struct hp_summary_row *summary = hp_summary(query);
    hp_json_newline(json);
    hp_json_text(json, "displayTimeUnit", "ns");
    hp_json_newline(json);
    hp_json_object(json, "otherData");
    hp_json_text(json, "version", "hprof " HP_VERSION);
    hp_json_text(json, "command", hp_query_text(query, summary->command));
    hp_json_text(json, "started", hp_query_text(query, summary->started));
    hp_json_boolean(json, "complete", summary->complete);
    hp_json_array(json, "notes");
    for (size_t i = 0; i < query->run.notes.count; i++)
        hp_json_text(json, NULL, hp_query_note(query, i));
    hp_json_end_array(json);
    hp_json_end_object(json);
}

int hp_export_chrome(struct hp_export *export, struct hp_error *err)
{
    const struct hp_run *run = export->run;
    struct hp_text_stream out;
    if (hp_text_stream_init(&out, export->destination, err) < 0)
        return -1;
    struct chrome chrome = {.export = export,
                            .run = run,
                            .object_names = hp_alloc(run->objects.count, sizeof(char *)),
                            .launches.export = export,
                            .next_tid = first_tid(run) + (int64_t)run->threads.count};
    struct hp_json *json = &chrome.json;
    FILE *file = hp_text_stream_file(&out);
    hp_json_init_stream(json, file);
    hp_json_object(json, NULL);
    hp_json_array(json, "traceEvents");
    hp_export_ranks(export, write_rank, &chrome);
    hp_export_messages(export, write_message, &chrome);
    hp_json_end_array(json);
    write_summary(json, export->query);
    hp_json_end_object(json);
    hp_json_finish(json);
    fclose(file);
    hp_put(&out, "\n");
    hp_text_stream_deinit(&out);
    for (size_t i = 0; i < run->objects.count; i++)
        free(chrome.object_names[i]);
    free(chrome.object_names);
    free(chrome.track_name);
    return 0;
}
