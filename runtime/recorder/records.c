/* Decodes the records of a ring. */
#include "runtime/recorder/module_copies.h"
#include "runtime/recorder/recorder.h"
#include "runtime/recorder/threads.h"

enum {
    PREFETCH_BYTES = 1024,
    /* In profile mode, so that a program that makes communicators in a loop has a bounded file. */
    MAX_OBJECT_ROWS = 1000,
    MAX_METADATA_ROWS = 4000, /* likewise */
    MEMORY_CHECK_RECORDS = 256,
    CLOCK_SKEW_TICKS = 1 << 30, /* more than two cores ever differ by */
};

/* A record being read. */
struct source {
    struct hp_recorder *recorder;
    struct hp_process *process;
    struct hp_ring_reader *reader;
    const char *at, *end;
};

static bool take(struct source *source, void *body, size_t size)
{
    if ((size_t)(source->end - source->at) < size)
        return false;
    memcpy(body, source->at, size);
    source->at += size;
    return true;
}

static const char *take_text(struct source *source)
{
    const char *text = source->at, *nul = memchr(text, '\0', source->end - text);
    if (nul)
        source->at = nul + 1;
    return nul ? text : NULL;
}

static struct hp_repeat_cache_entry *cache_entry_of(struct hp_ring_reader *reader,
                                                    const struct hp_signature *signature)
{
    uint32_t mix = signature->path + 7 * signature->request +
                   13 * (uint32_t)(signature->peer + signature->tag);
    return &reader->repeat_cache[mix % HP_COUNT_OF(reader->repeat_cache)];
}

/* The fast path: consumes records from the next `size` bytes for as long as they are calls with the
 * signature of an earlier one. Returns the bytes consumed. */
static size_t read_repeats(struct hp_ring_reader *reader, const char *start, size_t size)
{
    struct hp_thread_writer *thread_writer = &reader->thread_writer;
    if (!hp_thread_writer_takes_repeats(thread_writer))
        return 0;
    const struct event_record {
        struct hp_record head;
        struct hp_event_body body;
    } *first = (const struct event_record *)start, *at = first;
    if (size < sizeof *at || at->head.type != HP_RECORD_EVENT)
        return 0;
    uint64_t room = hp_sink_room(thread_writer->sink, HP_DETAIL_TRACE) / HP_EVENT_BYTES;
    const struct event_record *end = first + HP_MIN(size / sizeof *at, room);
    struct hp_stream_appender appender = hp_stream_appender_begin(thread_writer->stream);
    uint64_t recording_end = thread_writer->sink->recording_end;
    for (; at < end && at->head.size == sizeof *at && at->head.type == HP_RECORD_EVENT; at++) {
        __builtin_prefetch((const char *)at + PREFETCH_BYTES);
        const struct hp_repeat_cache_entry *cached = cache_entry_of(reader, &at->body.signature);
        if (!hp_signatures_equal(&cached->signature, &at->body.signature) ||
            at->body.begin >= recording_end ||
            !hp_stream_appender_add(&appender, cached->repeat_id, at->body.begin, at->body.length))
            break;
    }
    if (at > first) {
        hp_stream_appender_end(thread_writer->stream, appender.next, appender.end_ticks);
        thread_writer->end = appender.end_ticks;
    }
    return (size_t)(at - first) * sizeof *at;
}

static bool is_ring_event_kind(enum hp_event_kind kind)
{
    return kind <= HP_EVENT_RESUME || kind == HP_EVENT_COUNTED || kind == HP_EVENT_COUNTED_BEFORE;
}

static bool read_event(struct source *source)
{
    struct hp_thread_writer *thread_writer = &source->reader->thread_writer;
    struct hp_event_body event;
    if (!take(source, &event, sizeof event) || !thread_writer->sink ||
        !is_ring_event_kind(event.signature.kind) || event.signature.op >= HP_OP_COUNT)
        return false;
    uint32_t path = hp_ring_reader_path(source->reader, event.signature.path);
    if (path == HP_NONE && event.signature.kind <= HP_EVENT_SAMPLE)
        return false;
    struct hp_repeat_cache_entry *cached = cache_entry_of(source->reader, &event.signature);
    cached->signature = event.signature;
    /* Stored with its neighbour, since the writer loads the two together at once. */
    *(hp_word *)&event.signature.path = (uint64_t)event.signature.object << 32 | path;
    hp_thread_writer_add(thread_writer, &event);
    cached->repeat_id = hp_thread_writer_repeat_id(thread_writer, &event.signature);
    if (event.signature.kind == HP_EVENT_THREAD_END)
        hp_threads_end(source->process, source->reader);
    return true;
}

static bool read_thread(struct source *source)
{
    struct hp_thread_writer *thread_writer = &source->reader->thread_writer;
    struct hp_thread_body body;
    if (!take(source, &body, sizeof body))
        return false;
    if (thread_writer->sink)
        hp_thread_writer_close(thread_writer);
    source->reader->pushed.list.count = 0;
    hp_threads_begin(source->recorder, source->process, source->reader, &body);
    return true;
}

static bool read_module(struct source *source)
{
    struct hp_process *process = source->process;
    struct hp_module_body body;
    const char *path = take(source, &body, sizeof body) ? take_text(source) : NULL;
    if (!path || body.number >= HP_MAX_MODULES)
        return false;
    body.build_id[sizeof body.build_id - 1] = '\0';
    if (body.build_id[strspn(body.build_id, "0123456789abcdef")]) /* it becomes a file's name */
        return false;
    process->modules.items = hp_grow(process->modules.items, &process->modules.capacity,
                                     body.number + 1, sizeof *process->modules.items);
    if (process->modules.items[body.number])
        return true;
    struct hp_module_row row;
    uint32_t number = hp_paths_module(&source->recorder->paths, path, &body, &row);
    process->modules.items[body.number] = number + 1;
    if (number != HP_NONE && (*body.build_id || !body.deleted))
        hp_module_copies_add(source->recorder->setup.folder, number, path, body.build_id, &row,
                             process->pid);
    return true;
}

static bool is_leaf_kind(uint32_t kind)
{
    return kind <= HP_FRAME_CUDA || kind == HP_FRAME_OS || kind == HP_FRAME_OPENMP;
}

/* False if its module has no row. */
static bool frame_of(const struct hp_process *process, uint64_t frame, struct hp_path_row *row)
{
    uint64_t number = frame >> HP_FRAME_MODULE_SHIFT;
    uint32_t module = number < process->modules.capacity ? process->modules.items[number] : 0;
    *row = (struct hp_path_row){.address = frame - (number << HP_FRAME_MODULE_SHIFT),
                                .module = module - 1,
                                .kind = HP_FRAME_CODE};
    return module || !number;
}

static uint32_t cut_sample(const struct source *source, const struct hp_path_body *body,
                           const uint64_t *frames, struct hp_path_row leaf)
{
    struct hp_path_row callers[HP_MAX_FRAMES];
    size_t count = 0;
    for (uint32_t i = 1; i < body->frame_count; i++)
        count += frame_of(source->process, frames[i], &callers[count]);
    return hp_paths_cut(&source->recorder->paths, leaf, callers, count);
}

/* The row of the whole stack. If that has no room, it is that of the innermost frame or name. */
static uint32_t add_stack(const struct source *source, const struct hp_path_body *body,
                          const uint64_t *frames, const char *name)
{
    struct hp_paths *paths = &source->recorder->paths;
    bool has_name = body->leaf_kind != HP_FRAME_CODE;
    struct hp_path_row leaf, frame;
    if (has_name) {
        leaf = hp_paths_name(paths, body->leaf_kind, name);
        if (leaf.address == HP_NONE)
            return HP_NONE;
    } else if (!body->frame_count) {
        return hp_paths_truncated(paths);
    } else if (!frame_of(source->process, frames[0], &leaf)) {
        hp_sink_omit(paths->sink, HP_OMITS_NAMES);
        return hp_paths_truncated(paths);
    }
    uint32_t row = body->truncated ? hp_paths_truncated(paths) : HP_NONE;
    for (uint32_t i = body->frame_count; i-- > (has_name ? 0 : 1);) {
        if (!frame_of(source->process, frames[i], &frame) ||
            (row = hp_paths_child(paths, row, frame)) == HP_NONE) {
            hp_sink_omit(paths->sink, HP_OMITS_CALLERS);
            return has_name ? hp_paths_orphan(paths, leaf) : cut_sample(source, body, frames, leaf);
        }
    }
    return hp_paths_leaf(paths, row, leaf);
}

static bool read_path(struct source *source)
{
    struct hp_ring_reader *reader = source->reader;
    struct hp_path_body body;
    uint64_t frames[HP_MAX_FRAMES];
    if (!take(source, &body, sizeof body) || body.number >= HP_MAX_PATH_NUMBERS ||
        body.frame_count > HP_MAX_FRAMES || !is_leaf_kind(body.leaf_kind) ||
        !take(source, frames, body.frame_count * sizeof *frames))
        return false;
    const char *leaf = take_text(source);
    if (!leaf)
        return false;
    if (body.leaf_kind == HP_FRAME_MPI) {
        source->recorder->saw_mpi_call = true;
        hp_threads_unpool_process(source->recorder, source->process);
    }
    uint32_t row = add_stack(source, &body, frames, leaf);
    reader->paths.items = hp_grow(reader->paths.items, &reader->paths.capacity, body.number + 1,
                                  sizeof *reader->paths.items);
    /* Samples redefine their number all the time, but are never taken as repeats. */
    if (reader->paths.items[body.number] && body.leaf_kind > HP_FRAME_LABEL)
        memset(reader->repeat_cache, 0, sizeof reader->repeat_cache);
    reader->paths.items[body.number] = row + 1;
    return true;
}

/* Object numbers are a process's own, so only one process's can be kept. */
static bool is_rank(const struct source *source)
{
    return source->process->row == source->recorder->state.rank_process;
}

static bool read_members(struct source *source)
{
    for (struct hp_member_row row; take(source, &row, sizeof row);)
        *HP_PUSH(source->reader->members) = row;
    return true;
}

static bool read_object(struct source *source)
{
    struct hp_writer *writer = source->recorder->sink.writer;
    struct hp_ring_reader *reader = source->reader;
    size_t member_rows = reader->members.count;
    reader->members.count = 0;
    struct hp_object_body body;
    const char *name = take(source, &body, sizeof body) ? take_text(source) : NULL;
    const char *creator = name ? take_text(source) : NULL;
    if (!creator || !is_rank(source))
        return creator;
    struct hp_sink *sink = &source->recorder->sink;
    /* After one that is left out there must be no further ones; see `last_object`. */
    uint64_t *late_rows = &source->recorder->output.late_object_rows;
    size_t bytes = sizeof(struct hp_object_row) + member_rows * sizeof *reader->members.items +
                   strlen(name) + strlen(creator) + 2;
    if (!hp_sink_has_room(sink, HP_DETAIL_FULL, bytes))
        *late_rows = MAX_OBJECT_ROWS;
    if (sink->profile_since && ++*late_rows > MAX_OBJECT_ROWS) {
        hp_sink_omit(sink, HP_OMITS_OBJECTS);
        return true;
    }
    sink->last_object = HP_MAX(sink->last_object, body.number);
    struct hp_object_row row = {
        .id = body.id,
        .number = body.number,
        .kind = body.kind,
        .size = body.size,
        .remote_size = body.remote_size,
        .first_member =
            hp_writer_append(writer, HP_TABLE_MEMBERS, reader->members.items, member_rows),
        .member_rows = (uint32_t)member_rows,
    };
    row.name = hp_sink_name(sink, name, "");
    row.creator = hp_sink_name(sink, creator, "");
    hp_writer_append(writer, HP_TABLE_OBJECTS, &row, 1);
    return true;
}

static bool read_metadata(struct source *source)
{
    const char *key = take_text(source), *value = key ? take_text(source) : NULL;
    if (!value)
        return false;
    struct hp_sink *sink = &source->recorder->sink;
    bool is_note = strcmp(key, "note") == 0;
    if (is_note && hp_writer_find_string(sink->writer, value) != HP_NONE)
        return true;
    /* Threads' names come from the program, which may change them all the time. */
    bool is_name = strncmp(key, "thread_name", strlen("thread_name")) == 0;
    uint64_t *late_rows = &source->recorder->output.late_metadata_rows[is_name];
    if (!hp_sink_has_room(sink, is_name ? HP_DETAIL_FULL : HP_DETAIL_COARSE,
                          strlen(key) + strlen(value) + sizeof(struct hp_metadata_row)) ||
        (sink->profile_since && ++*late_rows > MAX_METADATA_ROWS))
        hp_sink_omit(sink, HP_OMITS_NAMES);
    else
        hp_writer_metadata(sink->writer, key, value);
    return true;
}

static bool read_mpi(struct source *source)
{
    struct hp_mpi_body body;
    if (!take(source, &body, sizeof body))
        return false;
    hp_threads_unpool_process(source->recorder, source->process);
    hp_process_start_mpi(source->recorder, source->process, &body);
    hp_output_limit(source->recorder); /* the number of ranks may be news */
    return true;
}

/* For a record that follows one of another thread, which may still lie in that thread's ring. */
static void drain_others(const struct source *source)
{
    struct hp_process *process = source->process;
    for (size_t i = 0; i < process->readers.count; i++)
        if (!process->readers.items[i]->draining)
            hp_ring_reader_drain(source->recorder, process, process->readers.items[i]);
}

static bool read_region(struct source *source)
{
    struct hp_ring_reader *reader = source->reader;
    struct hp_region_body body;
    const char *name = take(source, &body, sizeof body) ? take_text(source) : NULL;
    if (!name || !reader->thread_writer.sink || body.kind < HP_EVENT_REGION_BEGIN ||
        body.kind > HP_EVENT_MARK)
        return false;
    if (body.range && body.kind == HP_EVENT_REGION_END &&
        !hp_open_regions_find(&source->process->started, body.range))
        drain_others(source);
    hp_open_regions_add(body.range ? &source->process->started : &reader->pushed,
                        &source->recorder->paths, &reader->thread_writer, &body, name);
    return true;
}

static bool read_launch(struct source *source)
{
    struct hp_launch_body body;
    if (!take(source, &body, sizeof body))
        return false;
    struct hp_gpu_launch launch = {
        .ticks = body.ticks,
        .correlation = body.correlation,
        .path = hp_ring_reader_path(source->reader, body.path),
        .region = hp_open_regions_path(&source->process->started, &source->reader->pushed,
                                       &source->recorder->paths),
        .paused = (body.flags & HP_FLAG_PAUSED) ||
                  !hp_sink_in_recorded_time(&source->recorder->sink, body.ticks),
    };
    hp_gpu_launches_add(&source->recorder->sink, &source->process->launches, launch);
    return true;
}

static bool read_pending_record(struct source *source)
{
    struct hp_pending_record_body body;
    if (!take(source, &body, sizeof body))
        return false;
    hp_gpu_launches_expect_record(&source->process->launches, &body);
    return true;
}

static bool may_use_gpu(const struct source *source)
{
    return source->recorder->state.rank_process == HP_NONE || is_rank(source);
}

static bool read_gpu(struct source *source)
{
    struct hp_process *process = source->process;
    struct hp_gpu_body body;
    const char *name = take(source, &body, sizeof body) ? take_text(source) : NULL;
    if (!name || body.row.kind == HP_GPU_PADDING || body.row.kind >= HP_GPU_KINDS ||
        body.row.direction >= HP_GPU_DIRECTIONS)
        return false;
    if (body.correlation && !hp_gpu_launches_find(&process->launches, &body))
        drain_others(source);
    hp_gpu_launches_count_record(&process->launches, &body);
    if (may_use_gpu(source))
        hp_gpu_add(&source->recorder->sink, &source->recorder->paths, &body,
                   hp_gpu_launches_find(&process->launches, &body), name);
    return true;
}

static bool read_device(struct source *source)
{
    struct hp_sink *sink = &source->recorder->sink;
    struct hp_device_body body;
    const char *name = take(source, &body, sizeof body) ? take_text(source) : NULL;
    const char *uuid = name ? take_text(source) : NULL;
    if (uuid && may_use_gpu(source) && hp_sink_has_room(sink, HP_DETAIL_COARSE, sizeof body.row)) {
        body.row.name = hp_sink_name(sink, name, "");
        body.row.uuid = hp_sink_name(sink, uuid, "");
        hp_writer_device(sink->writer, &body.row);
    }
    return uuid;
}

static bool read_collector_row(struct source *source)
{
    struct hp_recorder *recorder = source->recorder;
    struct hp_ring_reader *reader = source->reader;
    struct hp_collector_row_body body;
    if (!take(source, &body, sizeof body) || body.table > HP_COLLECTOR_TABLE_COUNT ||
        !hp_collector_tables[body.table])
        return false;
    const struct hp_collector_table *table = hp_collector_tables[body.table];
    union {
        struct hp_row_head head;
        char bytes[HP_MAX_COLLECTOR_ROW_BYTES];
    } row;
    if (!take(source, &row, table->schema.row_size) || !reader->thread_writer.sink ||
        row.head.begin <= 0 || row.head.begin > row.head.end)
        return false;
    if ((body.flags & HP_FLAG_PAUSED) && !table->kept_while_paused)
        return true;
    uint32_t *string;
    for (size_t i = 0; (string = hp_collector_table_string(table, &row.head, i)); i++) {
        const char *text = i < body.text_count ? take_text(source) : "";
        if (!text)
            return false;
        /* A counter's counts mean nothing without its name. */
        bool is_counter = body.table == HP_COUNTER_USE_TABLE;
        *string = hp_sink_string(&recorder->sink,
                                 is_counter ? HP_DETAIL_ESSENTIAL : HP_DETAIL_COARSE, text);
        if (*string == HP_NONE) {
            hp_sink_omit(&recorder->sink, HP_OMITS_COLLECTOR_ROWS);
            return true;
        }
    }
    if (!hp_collector_table_accepts(table, &row))
        return false;
    if (row.head.thread != HP_NONE)
        row.head.thread = reader->thread_writer.thread < HP_THREADS_WITHOUT_CALLS
                              ? reader->thread_writer.thread
                              : reader->listed_thread;
    row.head.path = hp_ring_reader_path(reader, row.head.path);
    row.head.region = table->has_region ? hp_open_regions_path(&source->process->started,
                                                               &reader->pushed, &recorder->paths)
                                        : HP_NONE;
    row.head.rank = 0;
    hp_collector_rows_add(&recorder->collector_rows, &recorder->sink, body.table, &row);
    return true;
}

static bool read_statistics_slot(struct source *source)
{
    struct hp_statistics_slot_body body;
    const char *name = take(source, &body, sizeof body) ? take_text(source) : NULL;
    if (!name || !source->reader->thread_writer.sink || body.slot >= HP_STATISTICS_SLOTS ||
        body.kind >= HP_STATISTICS_KINDS || body.kind == HP_STATISTICS_TRACED)
        return false;
    body.path = hp_ring_reader_path(source->reader, body.path);
    if ((body.kind == HP_STATISTICS_PARALLEL) != (body.path != HP_NONE))
        return false;
    hp_statistics_slot_changed(source->recorder, source->reader, &body, name);
    return true;
}

static bool read_long_call(struct source *source)
{
    struct hp_long_call_body body;
    if (!take(source, &body, sizeof body) || !source->reader->thread_writer.sink || !body.begin ||
        body.begin > body.end || body.end > hp_recorder_now(source->recorder) + CLOCK_SKEW_TICKS)
        return false;
    body.path = hp_ring_reader_path(source->reader, body.path);
    if (body.path != HP_NONE)
        hp_statistics_add_long_call(source->recorder, source->reader, &body);
    return body.path != HP_NONE;
}

static bool read_usage(struct source *source)
{
    struct hp_usage_body body;
    if (!take(source, &body, sizeof body) || !source->reader->thread_writer.sink)
        return false;
    hp_usage_take(source->recorder, source->process, source->reader, &body);
    return true;
}

static bool (*const decoders[HP_RECORD_TYPES])(struct source *) = {
    [HP_RECORD_EVENT] = read_event,
    [HP_RECORD_THREAD] = read_thread,
    [HP_RECORD_MODULE] = read_module,
    [HP_RECORD_PATH] = read_path,
    [HP_RECORD_OBJECT] = read_object,
    [HP_RECORD_MEMBERS] = read_members,
    [HP_RECORD_METADATA] = read_metadata,
    [HP_RECORD_MPI] = read_mpi,
    [HP_RECORD_REGION] = read_region,
    [HP_RECORD_LAUNCH] = read_launch,
    [HP_RECORD_GPU] = read_gpu,
    [HP_RECORD_DEVICE] = read_device,
    [HP_RECORD_COLLECTOR_ROW] = read_collector_row,
    [HP_RECORD_STATISTICS_SLOT] = read_statistics_slot,
    [HP_RECORD_LONG_CALL] = read_long_call,
    [HP_RECORD_USAGE] = read_usage,
    [HP_RECORD_PENDING] = read_pending_record,
};

size_t hp_records_read(struct hp_recorder *recorder, struct hp_process *process,
                       struct hp_ring_reader *reader, const char *start, size_t size)
{
    if (++recorder->output.records % MEMORY_CHECK_RECORDS == 0)
        hp_sink_check_memory(&recorder->sink);
    size_t used = read_repeats(reader, start, size);
    if (used)
        return used;
    __builtin_prefetch(start + PREFETCH_BYTES);
    struct hp_record record = *(const struct hp_record *)start;
    if (record.size < sizeof record || record.size % 8 || record.size > size ||
        record.type >= HP_RECORD_TYPES)
        return 0;
    struct source source = {recorder, process, reader, start + sizeof record, start + record.size};
    if (!decoders[record.type](&source)) {
        recorder->state.events_lost++;
        if (record.type == HP_RECORD_EVENT)
            hp_ring_reader_mark_loss(reader);
    }
    return record.size;
}
