#include "runtime/recorder/output.h"

#include "runtime/base/memory.h"
#include "runtime/recorder/module_copies.h"
#include "runtime/recorder/own_cost.h"
#include "runtime/recorder/recorder.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    /* When a kill may follow, a flush waits this long for the file system. The rings are not
     * drained meanwhile. */
    TIMEOUT_MS = 500,
    /* For the totals of a file that is already larger than its share when that becomes known. */
    OVERRUN_BYTES = 32 * 1024,
};

static const struct {
    const char *what, *fix;
    int error; /* for a rank that can have no file at all */
} causes[HP_LIMIT_CAUSES] = {
    [HP_LIMIT_FILE] = {"a rank file reached its size limit", "raise --max-size", EFBIG},
    [HP_LIMIT_RUN] = {"the run reached its size limit", "raise --max-run-size", EFBIG},
    [HP_LIMIT_ULIMIT] = {"a rank file reached the limit on a file's size", "raise ulimit -f",
                         EFBIG},
    [HP_LIMIT_DISK] = {"hprof's share of the file system is nearly full",
                       "free some space, or record elsewhere with -o DIR,", ENOSPC},
    [HP_LIMIT_QUOTA] = {"hprof's share of the disk quota is nearly full",
                        "free some space, or record elsewhere with -o DIR,", EDQUOT},
};

static void read_clocks(struct hp_recorder *recorder)
{
    struct hp_clock_row row = hp_sink_read_clocks(&recorder->sink);
    hp_writer_append(recorder->sink.writer, HP_TABLE_CLOCKS, &row, 1);
    recorder->output.clock_ticks = row.ticks;
}

void hp_output_warn(struct hp_recorder *recorder, const char *text)
{
    if (hp_writer_find_string(recorder->sink.writer, text) == HP_NONE)
        hp_writer_metadata(recorder->sink.writer, "note", text);
    if (!recorder->output.is_discarded)
        hp_fail(&recorder->warning, "%s", text);
}

static void warn_of_lack(struct hp_recorder *recorder)
{
    struct hp_output *output = &recorder->output;
    enum hp_lack lack = recorder->sink.lack;
    if (!lack || output->has_warned_of_lack)
        return;
    output->has_warned_of_lack = true;
    const char *what = causes[output->limit.cause].what, *fix = causes[output->limit.cause].fix;
    if (lack == HP_LACKS_MEMORY) {
        what = "the recorder ran short of memory";
        fix = "raise ulimit -v and -d";
    } else if (lack == HP_LACKS_SPEED) {
        what = "the file system did not keep up";
        fix = "record to a faster one with -o DIR";
    }
    struct hp_error text;
    hp_fail(&text, "%s, so %s from then on; %s to keep more", what,
            recorder->setup.flags & HP_SETUP_PROFILE ? "totals have less detail"
                                                     : "only totals are kept",
            fix);
    hp_output_warn(recorder, text.text);
}

static void discard(struct hp_recorder *recorder)
{
    struct hp_output *output = &recorder->output;
    output->is_discarded = true;
    hp_write_queue_discard(hp_writer_queue(recorder->sink.writer),
                           causes[output->limit.cause].error);
    hp_fail(&recorder->warning, "%s (%s), so some ranks ran unrecorded; %s to record them",
            causes[output->limit.cause].what, strerror(causes[output->limit.cause].error),
            causes[output->limit.cause].fix);
}

void hp_output_limit(struct hp_recorder *recorder)
{
    struct hp_output *output = &recorder->output;
    struct hp_sink *sink = &recorder->sink;
    if (output->is_discarded)
        return;
    warn_of_lack(recorder);
    uint64_t size = hp_writer_size(sink->writer);
    struct hp_limit limit = hp_limits_update(recorder, size);
    if (limit.file_bytes != output->limit.file_bytes) {
        bool is_overrun = limit.cause == HP_LIMIT_RUN && limit.file_bytes < size;
        hp_sink_set_limit(sink,
                          is_overrun ? hp_sink_min_limit(size) + OVERRUN_BYTES : limit.file_bytes,
                          output->base_bytes);
    }
    output->limit = limit;
    if (!limit.file_bytes)
        discard(recorder);
    hp_module_copies_set_limit(limit.module_bytes);
    hp_sink_check_memory(sink);
    /* The drain before this call may have left what came while it ran. */
    sink->drained_ticks = output->wake_ticks;
    output->wake_ticks = hp_recorder_now(recorder);
}

static bool is_limited(int resource)
{
    struct rlimit limit;
    return getrlimit(resource, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY;
}

static const char *find_metadata(char **metadata, const char *prefix)
{
    for (; *metadata; metadata++)
        if (strncmp(*metadata, prefix, strlen(prefix)) == 0)
            return *metadata + strlen(prefix);
    return "";
}

/* An empty file would still take one of the last few inodes from the job. */
static void give_back_inode(const struct hp_recorder *recorder, int fd, const char *path)
{
    struct stat file;
    if (!recorder->output.limits.first.spare_files && fstat(fd, &file) == 0 && file.st_nlink)
        unlink(path);
}

int hp_output_open(struct hp_recorder *recorder, int fd, const char *path, char **metadata,
                   struct hp_error *err)
{
    int cause = errno;
    struct hp_setup *setup = &recorder->setup;
    struct hp_output *output = &recorder->output;
    struct hp_sink *sink = &recorder->sink;
    recorder->state = (struct hp_state_row){
        .rank = setup->rank, .size = HP_MAX(setup->size, setup->rank + 1), .rank_process = HP_NONE};
    hp_limits_init(&output->limits, find_metadata(metadata, "ranks="));
    hp_limits_set_folder(&output->limits, setup->folder);
    give_back_inode(recorder, fd, path);
    if (fd >= 0 && !hp_limits_update(recorder, 0).file_bytes) {
        close(fd);
        fd = -1;
    }
    errno = cause;
    sink->writer = hp_writer_open(fd, path);
    for (const char *value; *metadata && (value = strchr(*metadata, '=')); metadata++) {
        char *key = hp_format("%.*s", (int)(value - *metadata), *metadata);
        hp_writer_metadata(sink->writer, key, value + 1);
        if (strcmp(key, "launch") == 0)
            recorder->launch = value + 1;
        free(key);
    }

    sink->clock = setup->clock;
    sink->recording_begin = setup->start_ticks + hp_ticks_from_ns(&setup->clock, setup->delay_ns);
    sink->recording_end =
        setup->duration_ns
            ? sink->recording_begin + hp_ticks_from_ns(&setup->clock, setup->duration_ns)
            : UINT64_MAX;
    sink->starts_paused = *setup->capture_range || (setup->flags & HP_SETUP_PROFILER_RANGE);
    sink->profile_since = setup->flags & HP_SETUP_PROFILE ? setup->start_ticks : 0;
    sink->has_memory_limit = is_limited(RLIMIT_AS) || is_limited(RLIMIT_DATA);
    sink->paths = &recorder->paths;
    recorder->paths = (struct hp_paths){.sink = sink};
    output->base_bytes = hp_writer_size(sink->writer);
    output->wake_ticks = setup->start_ticks;
    hp_output_limit(recorder);
    hp_output_flush(recorder);
    hp_write_queue_start(hp_writer_queue(sink->writer), hp_limits_watch, &output->limits);
    return output->is_discarded ? 0 : hp_writer_check(sink->writer, err);
}

int hp_output_move(struct hp_recorder *recorder, int fd, const char *path, struct hp_error *err)
{
    int cause = errno;
    hp_limits_set_folder(&recorder->output.limits, recorder->setup.folder);
    give_back_inode(recorder, fd, path);
    hp_output_limit(recorder);
    errno = cause;
    hp_writer_move(recorder->sink.writer, fd, path);
    return recorder->output.is_discarded ? 0 : hp_writer_check(recorder->sink.writer, err);
}

static void read_threads(struct hp_recorder *recorder, struct hp_process *process)
{
    struct hp_open_call_row call;
    for (size_t i = 0; i < process->readers.count; i++) {
        struct hp_ring_reader *reader = process->readers.items[i];
        if (hp_ring_reader_open_call(recorder, process, reader, &call))
            *HP_PUSH(recorder->open_calls) = call;
        if (reader->thread_writer.sink)
            hp_statistics_read(recorder, reader);
    }
    for (size_t i = 0; i < process->readers.count; i++)
        hp_thread_writer_flush_polls(&process->readers.items[i]->thread_writer);
}

/* Copies the open calls that have room. Those of pooled threads are left out, for lack of a thread
 * to show them on. */
static struct hp_open_call_row *choose_open_calls(struct hp_recorder *recorder, size_t *count)
{
    struct hp_sink *sink = &recorder->sink;
    struct hp_open_call_row *calls = hp_alloc(recorder->open_calls.count, sizeof *calls);
    *count = 0;
    for (size_t i = 0; i < recorder->open_calls.count; i++) {
        uint64_t growth =
            hp_writer_snapshot_growth(sink->writer, HP_SNAPSHOT_OPEN_CALLS, *count + 1);
        if (recorder->open_calls.items[i].thread >= HP_THREADS_WITHOUT_CALLS ||
            (growth &&
             !hp_sink_has_room(sink, *count ? HP_DETAIL_COARSE : HP_DETAIL_ESSENTIAL, growth))) {
            hp_sink_omit(sink, HP_OMITS_OPEN_CALLS);
            continue;
        }
        calls[(*count)++] = recorder->open_calls.items[i];
        if (growth)
            hp_writer_reserve_snapshot(sink->writer, HP_SNAPSHOT_OPEN_CALLS, *count);
    }
    return calls;
}

/* In profile mode the tables that only grow get their rows ever more rarely, so that the file all
 * but stops growing. The snapshots still have everything. */
static void add_periodic_rows(struct hp_recorder *recorder, uint64_t now)
{
    struct hp_sink *sink = &recorder->sink;
    uint64_t since = hp_sink_is_tracing(sink) ? 0 : sink->profile_since;
    uint64_t last = recorder->output.clock_ticks;
    bool is_due = !since || last < since || now - last > (last - since) / 2;
    /* No time means anything without them, and in profile mode a year has only some fifty. */
    if (is_due || (last < recorder->end_ticks &&
                   hp_sink_has_room(sink, HP_DETAIL_ESSENTIAL, sizeof(struct hp_clock_row))))
        read_clocks(recorder);
    if (since && is_due)
        hp_collector_rows_write(&recorder->collector_rows, sink, HP_DETAIL_TRACE);
    for (enum hp_collector_table_id id = 0; id < HP_COLLECTOR_TABLE_COUNT; id++)
        if (id != HP_THREAD_USE_TABLE &&
            id != HP_CORE_USE_TABLE) /* usage.c has its own intervals */
            hp_collector_rows_end_interval(&recorder->collector_rows, sink, id);
}

static void write_snapshot(struct hp_recorder *recorder)
{
    struct hp_sink *sink = &recorder->sink;
    size_t final_calls = recorder->open_calls.count;
    for (size_t i = 0; i < recorder->processes.count; i++)
        read_threads(recorder, recorder->processes.items[i]);
    hp_usage_refresh(recorder);
    uint64_t now = hp_recorder_now(recorder);
    add_periodic_rows(recorder, now);

    struct hp_snapshot snapshot = {.state = recorder->state};
    struct hp_open_call_row *open_calls = choose_open_calls(recorder, &snapshot.open_call_count);
    recorder->open_calls.count = final_calls;
    warn_of_lack(recorder);
    snapshot.open_calls = open_calls;
    snapshot.totals = sink->totals.rows.items;
    snapshot.total_count = sink->totals.rows.count;
    for (size_t id = 0; id < HP_COLLECTOR_TABLE_COUNT; id++) {
        snapshot.recent[id].rows = recorder->collector_rows.pools[id].rows;
        snapshot.recent[id].count = recorder->collector_rows.pools[id].count;
    }
    snapshot.state.ticks = recorder->end_ticks ? recorder->end_ticks : now;
    snapshot.state.profile_since = sink->profile_since;
    snapshot.state.events_lost += sink->lost;
    struct hp_error ignored;
    hp_writer_flush(sink->writer, &snapshot, &ignored);
    free(open_calls);
}

static void warn_of_failure(struct hp_recorder *recorder)
{
    struct hp_error err;
    if (!recorder->output.is_discarded && hp_writer_check(recorder->sink.writer, &err) < 0)
        hp_fail(&recorder->warning,
                "%s; the program ran on, and what was written until then can be merged", err.text);
}

/* While the file system has not taken the last snapshot, a further one would only queue up. */
void hp_output_flush(struct hp_recorder *recorder)
{
    struct hp_output *output = &recorder->output;
    struct hp_write_queue *queue = hp_writer_queue(recorder->sink.writer);
    int timeout_ms = recorder->expects_kill ? TIMEOUT_MS : 0;
    if (hp_write_queue_wait(queue, output->is_stalled ? 0 : timeout_ms)) {
        write_snapshot(recorder);
        output->is_stalled = !hp_write_queue_wait(queue, timeout_ms) && timeout_ms;
    } else {
        output->is_stalled |= timeout_ms != 0;
    }
    warn_of_failure(recorder);
}

void hp_output_close(struct hp_recorder *recorder)
{
    while (recorder->processes.count) {
        struct hp_process *process = recorder->processes.items[0];
        process->has_ended = hp_pid_has_ended(process->pid, process->pidfd);
        hp_process_end(recorder, process);
    }
    hp_usage_end(recorder);
    const struct hp_setup *setup = &recorder->setup;
    if (recorder->state.rank_process == HP_NONE && !recorder->saw_mpi_call &&
        (setup->flags & HP_SETUP_EXPECTS_MPI))
        hp_output_warn(recorder, "no MPI call was seen, so there are only samples; if the program "
                                 "uses MPI, link it to a shared MPI library");
    if (!recorder->sink.kept_any && (recorder->sink.starts_paused || setup->delay_ns))
        hp_output_warn(recorder,
                       setup->delay_ns
                           ? "nothing was recorded; give a shorter --delay"
                           : "nothing was recorded, because the range that --capture-range "
                             "names never began; 'hprof-report regions' lists those of a run "
                             "without it");
    if (recorder->state.ending == HP_ENDING_UNKNOWN)
        recorder->state.ending = HP_ENDING_KILLED;
    hp_collector_rows_write(&recorder->collector_rows, &recorder->sink, HP_DETAIL_ESSENTIAL);
    write_snapshot(recorder); /* first what cannot be had again */
    hp_module_copies_finish(setup->folder);
    hp_write_own_cost(recorder->sink.writer, &recorder->setup.clock);
    recorder->state.closed = 1;
    write_snapshot(recorder);
    hp_write_queue_wait(hp_writer_queue(recorder->sink.writer), -1);
    warn_of_failure(recorder);
    hp_writer_destroy(recorder->sink.writer);
}
