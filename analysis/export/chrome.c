/* Chrome's trace-event JSON, an event to a line. A rank is a process, with its rank as the pid. */
#include "analysis/export/flame.h"
#include "analysis/export/lanes.h"
#include "analysis/export/names.h"
#include "analysis/export/stream.h"
#include "analysis/export/tracks.h"
#include "analysis/profile/call_tree.h"
#include "analysis/text/clean.h"

#include <stdio.h>
#include <stdlib.h>

enum {
    NS_PER_US = 1000,
    MAX_OPS_LISTED = 16
};

struct track {
    uint64_t pid, tid;
};

struct chrome {
    struct hp_export *job;
    const struct hp_run *run;
    struct hp_text_stream out;
    char **functions, **objects; /* their names as JSON; NULL until they are needed */
    const struct hp_rank_trace *rank;
    uint32_t thread;
    struct hp_launches launches;
    struct track track;
    char *track_name; /* until the track has an event */
    uint64_t next_tid, flows;
    bool has_events, has_args;
};

/* Controls are escaped, so that the file is also safe to print. */
static char *quote(const char *text)
{
    enum {
        MAX_GROWTH = sizeof "\\u0000"
    };
    char *valid = hp_export_valid_text(text);
    char *quoted = hp_alloc(strlen(valid) + 1, MAX_GROWTH), *end = stpcpy(quoted, "\"");
    for (const char *at = valid; *at;) {
        const char *start = at;
        uint32_t code = hp_utf8_next(&at);
        if (code == '"' || code == '\\')
            *end++ = '\\';
        if (code <= UINT16_MAX && hp_utf8_is_control(code))
            end += snprintf(end, MAX_GROWTH, "\\u%04x", code);
        else
            end = mempcpy(end, start, (size_t)(at - start));
    }
    *end = '"';
    free(valid);
    return quoted;
}

static void put_quoted(struct chrome *chrome, const char *text)
{
    char *quoted = quote(text);
    hp_put(&chrome->out, quoted);
    free(quoted);
}

static const char *function_name(struct chrome *chrome, uint32_t function)
{
    if (!chrome->functions[function])
        chrome->functions[function] = quote(hp_export_function_name(chrome->run, function));
    return chrome->functions[function];
}

/* Microseconds, with every nanosecond. */
static void put_time(struct chrome *chrome, const char *key, int64_t ns)
{
    hp_put(&chrome->out, key);
    hp_put_count(&chrome->out, (uint64_t)(ns / NS_PER_US));
    int part = (int)(ns % NS_PER_US);
    const char digits[] = {'.', (char)('0' + part / 100), (char)('0' + part / 10 % 10),
                           (char)('0' + part % 10)};
    hp_put_bytes(&chrome->out, digits, sizeof digits);
}

/* `name` is JSON, and `category` a plain word. */
static void begin_on(struct chrome *chrome, struct track track, const char *phase, const char *name,
                     const char *category, int64_t ns)
{
    hp_put(&chrome->out, chrome->has_events ? ",\n{\"ph\":\"" : "\n{\"ph\":\"");
    hp_put(&chrome->out, phase);
    hp_put(&chrome->out, "\",\"name\":");
    hp_put(&chrome->out, name);
    hp_put(&chrome->out, ",\"cat\":\"");
    hp_put(&chrome->out, category);
    hp_put(&chrome->out, "\",\"pid\":");
    hp_put_count(&chrome->out, track.pid);
    hp_put(&chrome->out, ",\"tid\":");
    hp_put_count(&chrome->out, track.tid);
    put_time(chrome, ",\"ts\":", ns);
    chrome->has_events = true;
}

static void begin_arg(struct chrome *chrome, const char *key)
{
    hp_put(&chrome->out, chrome->has_args ? ",\"" : ",\"args\":{\"");
    hp_put(&chrome->out, key);
    hp_put(&chrome->out, "\":");
    chrome->has_args = true;
}

static void add_count(struct chrome *chrome, const char *key, uint64_t count)
{
    begin_arg(chrome, key);
    hp_put_count(&chrome->out, count);
}

static void add_json(struct chrome *chrome, const char *key, const char *json)
{
    begin_arg(chrome, key);
    hp_put(&chrome->out, json);
}

static void end_event(struct chrome *chrome)
{
    hp_put(&chrome->out, chrome->has_args ? "}}" : "}");
    chrome->has_args = false;
}

/* Names the process or the thread, and puts it in its place. */
static void describe(struct chrome *chrome, bool is_process, const char *name)
{
    begin_on(chrome, chrome->track, "M", is_process ? "\"process_name\"" : "\"thread_name\"",
             "__metadata", 0);
    begin_arg(chrome, "name");
    put_quoted(chrome, name);
    end_event(chrome);
    begin_on(chrome, chrome->track, "M",
             is_process ? "\"process_sort_index\"" : "\"thread_sort_index\"", "__metadata", 0);
    add_count(chrome, "sort_index", is_process ? chrome->track.pid : chrome->track.tid);
    end_event(chrome);
}

static void begin_event(struct chrome *chrome, const char *phase, const char *name,
                        const char *category, int64_t ns)
{
    if (chrome->track_name) {
        describe(chrome, false, chrome->track_name);
        free(chrome->track_name);
        chrome->track_name = NULL;
    }
    begin_on(chrome, chrome->track, phase, name, category, ns);
}

static void begin_slice(struct chrome *chrome, const char *name, const char *category,
                        int64_t begin_ns, int64_t end_ns)
{
    begin_event(chrome, "X", name, category, begin_ns);
    put_time(chrome, ",\"dur\":", end_ns - begin_ns);
}

/* Takes the name. */
static void open_track(struct chrome *chrome, struct track track, char *name)
{
    free(chrome->track_name);
    chrome->track = track;
    chrome->track_name = name;
}

/* Perfetto tells threads apart by tid alone, so each is unique, and none is a pid. */
static uint64_t first_tid(const struct hp_run *run)
{
    return (uint64_t)run->ranks.items[run->ranks.count - 1].rank + 1;
}

static struct track track_of(const struct chrome *chrome, const struct hp_rank_row *rank,
                             uint32_t thread)
{
    return (struct track){(uint64_t)rank->rank,
                          first_tid(chrome->run) + rank->threads.first + thread};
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

static void write_lull(void *context, enum hp_lull lull, int64_t begin_ns, int64_t end_ns)
{
    char *name = quote(hp_lull_names[lull]);
    begin_slice(context, name, lull == HP_LULL_OFF_CPU ? "off-cpu" : "no-events", begin_ns, end_ns);
    end_event(context);
    free(name);
}

static void add_object(struct chrome *chrome, uint32_t object)
{
    if (object == HP_NONE)
        return;
    if (!chrome->objects[object]) {
        char *name = hp_export_object_name(chrome->run, object);
        chrome->objects[object] = quote(name);
        free(name);
    }
    enum hp_object_kind kind = chrome->run->objects.items[object].kind;
    const char *key = kind == HP_OBJECT_WINDOW ? "window" : "comm";
    add_json(chrome, kind == HP_OBJECT_FILE ? "file" : key, chrome->objects[object]);
}

static void add_peer_and_tag(struct chrome *chrome, const struct hp_event_op *op)
{
    if (op->peer >= 0)
        add_count(chrome, op->op == HP_OP_COLLECTIVE ? "root" : "peer", (uint64_t)op->peer);
    else if (op->peer == HP_PEER_ANY)
        add_json(chrome, "peer", "\"any\"");
    if (hp_op_has_tag(op->op) && op->tag >= 0)
        add_count(chrome, "tag", (uint64_t)op->tag);
    else if (hp_op_has_tag(op->op))
        add_json(chrome, "tag", "\"any\"");
}

static void add_ops(struct chrome *chrome, const struct hp_event *event)
{
    size_t listed = HP_MIN(event->op_count, MAX_OPS_LISTED);
    begin_arg(chrome, "operations");
    for (size_t i = 0; i < listed; i++) {
        const struct hp_event_op *op = &event->ops[i];
        hp_put(&chrome->out, i ? ",{\"op\":\"" : "[{\"op\":\"");
        hp_put(&chrome->out, hp_export_op_name(op->op));
        hp_put(&chrome->out, "\"");
        add_peer_and_tag(chrome, op);
        if (op->sent || op->received)
            add_count(chrome, "bytes", op->sent + op->received);
        hp_put(&chrome->out, "}");
    }
    hp_put(&chrome->out, "]");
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
        add_json(chrome, "unfinished", "true");
    end_event(chrome);
    hp_launches_add(&chrome->launches, chrome->thread, call);
}

/* One end of a flow belongs to the slice around its time, so that lies just inside the slice. */
struct anchor {
    struct track track;
    int64_t ns;
};

static struct anchor anchor_in(struct track track, int64_t begin_ns, int64_t end_ns, bool at_end)
{
    int64_t inset = end_ns - begin_ns > 1;
    return (struct anchor){track, at_end && inset ? end_ns - inset : begin_ns + inset};
}

/* Leaves the flow's last event open for arguments. */
static void begin_flow(struct chrome *chrome, const char *name, const char *category,
                       struct anchor from, struct anchor to)
{
    begin_on(chrome, from.track, "s", name, category, from.ns);
    hp_put(&chrome->out, ",\"id\":");
    hp_put_count(&chrome->out, ++chrome->flows);
    end_event(chrome);
    begin_on(chrome, to.track, "f", name, category, to.ns);
    hp_put(&chrome->out, ",\"bp\":\"e\",\"id\":");
    hp_put_count(&chrome->out, chrome->flows);
}

static struct anchor message_anchor(const struct chrome *chrome, const struct hp_message_end *end,
                                    bool at_end)
{
    return anchor_in(track_of(chrome, &chrome->run->ranks.items[end->rank], end->thread),
                     hp_export_cut(chrome->job, end->begin_ns),
                     hp_export_cut(chrome->job, end->end_ns), at_end);
}

static void write_message(void *context, const struct hp_matched_message *message)
{
    struct chrome *chrome = context;
    begin_flow(chrome, "\"message\"", "message", message_anchor(chrome, &message->send, false),
               message_anchor(chrome, &message->receive, true));
    add_count(chrome, "bytes", message->bytes);
    end_event(chrome);
}

static void open_lane(void *context, const char *name)
{
    struct chrome *chrome = context;
    open_track(chrome, (struct track){chrome->track.pid, chrome->next_tid++}, hp_strdup(name));
}

static void begin_laid_out(struct chrome *chrome, const struct hp_slice *slice,
                           const char *category, bool is_instant)
{
    const char *name = function_name(chrome, slice->function);
    if (is_instant) {
        begin_event(chrome, "i", name, category, slice->begin_ns);
        hp_put(&chrome->out, ",\"s\":\"t\"");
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
    begin_laid_out(chrome, &cut->slice, "region", cut->untimed || shape == HP_REGION_MARK);
    if (cut->region.bytes)
        add_count(chrome, "bytes", cut->region.bytes);
    if (shape == HP_REGION_NO_END)
        add_json(chrome, "unfinished", "true");
    if (shape == HP_REGION_NO_BEGINNING)
        add_json(chrome, "beginning_not_recorded", "true");
    end_event(chrome);
}

static void add_triple(struct chrome *chrome, const char *key, const uint32_t *values)
{
    begin_arg(chrome, key);
    for (int i = 0; i < 3; i++) {
        hp_put(&chrome->out, i ? "," : "[");
        hp_put_count(&chrome->out, values[i]);
    }
    hp_put(&chrome->out, "]");
}

static void write_work(void *context, const struct hp_gpu_slice *work)
{
    struct chrome *chrome = context;
    const struct hp_gpu_row *row = &work->item.row;
    begin_laid_out(chrome, &work->slice, hp_export_gpu_kind_name(row->kind),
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
        add_json(chrome, "region",
                 function_name(chrome, chrome->run->nodes.items[work->item.region].function));
    end_event(chrome);
    if (!work->launch.id || !hp_gpu_kind_is_busy(row->kind))
        return;
    struct anchor from = anchor_in(track_of(chrome, chrome->rank->row, work->launch.thread),
                                   work->launch.begin_ns, work->launch.end_ns, false);
    begin_flow(chrome, "\"launch\"", "launch", from,
               anchor_in(chrome->track, work->slice.begin_ns, work->slice.end_ns, false));
    end_event(chrome);
}

static void write_point(void *context, const struct hp_track_point *point)
{
    struct chrome *chrome = context;
    char *name = quote(point->name), *value = hp_format("%.15g", point->value);
    begin_on(chrome, (struct track){chrome->track.pid, chrome->track.pid}, "C", name, "counter",
             point->ns);
    add_json(chrome, point->unit, value);
    end_event(chrome);
    free(value);
    free(name);
}

static void write_rank(void *context, const struct hp_rank_trace *events)
{
    struct chrome *chrome = context;
    const struct hp_rank_row *rank = events->row;
    chrome->rank = events;
    char *name = hp_format("rank %d (%s)", rank->rank,
                           hp_run_text(chrome->run, chrome->run->hosts.items[rank->host].name));
    open_track(chrome, track_of(chrome, rank, 0), NULL);
    describe(chrome, true, name);
    free(name);
    for (uint32_t thread = 0; thread < rank->threads.count; thread++) {
        chrome->thread = thread;
        open_track(chrome, track_of(chrome, rank, thread),
                   hp_export_thread_name(chrome->run, rank, thread));
        hp_flame_walk(chrome->job, events, thread,
                      &(struct hp_flame_visitor){enter, leave, write_call, write_lull, chrome});
    }
    struct hp_lane_visitor lanes = {open_lane, write_region, write_work, chrome};
    hp_lanes_walk_regions(chrome->job, events, &lanes);
    hp_lanes_walk_gpu(&chrome->launches, rank, &lanes);
    hp_tracks_walk_closed(chrome->job, rank, write_point, chrome);
}

static void write_summary(struct chrome *chrome)
{
    const struct hp_profile *profile = chrome->job->profile;
    hp_put(&chrome->out, "\"otherData\":{\"version\":\"hprof " HP_VERSION "\",\"command\":");
    put_quoted(chrome, profile->command);
    hp_put(&chrome->out, ",\"started\":");
    put_quoted(chrome, profile->started);
    hp_put(&chrome->out, profile->complete ? ",\"complete\":true" : ",\"complete\":false");
    hp_put(&chrome->out, ",\"notes\":[");
    for (size_t i = 0; i < profile->note_count; i++) {
        hp_put(&chrome->out, i ? "," : "");
        put_quoted(chrome, profile->notes[i]);
    }
    hp_put(&chrome->out, "]}");
}

static void free_names(char **names, size_t count)
{
    for (size_t i = 0; i < count; i++)
        free(names[i]);
    free(names);
}

int hp_export_chrome(struct hp_export *job, struct hp_error *err)
{
    const struct hp_run *run = job->run;
    struct chrome chrome = {.job = job, .run = run, .launches.job = job};
    if (hp_text_stream_init(&chrome.out, job->destination, err) < 0)
        return -1;
    chrome.functions = hp_alloc(run->functions.count, sizeof *chrome.functions);
    chrome.objects = hp_alloc(run->objects.count, sizeof *chrome.objects);
    chrome.next_tid = first_tid(run) + run->threads.count;
    hp_put(&chrome.out, "{\"traceEvents\":[");
    hp_export_ranks(job, write_rank, &chrome);
    hp_export_messages(job, write_message, &chrome);
    hp_put(&chrome.out, "\n],\n\"displayTimeUnit\":\"ns\",\n");
    write_summary(&chrome);
    hp_put(&chrome.out, "}\n");
    hp_text_stream_deinit(&chrome.out);
    free_names(chrome.functions, run->functions.count);
    free_names(chrome.objects, run->objects.count);
    free(chrome.track_name);
    return 0;
}
