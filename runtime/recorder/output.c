#include "runtime/recorder/output.h"

#include "runtime/recorder/images.h"
#include "runtime/recorder/own_cost.h"
#include "runtime/recorder/recorder.h"
#include "runtime/recorder/space.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

enum {
    SPACE_CHECK_SECONDS = 10
};

static void read_clocks(struct hp_recorder *recorder)
{
    struct hp_clock_row row = hp_sink_read_clocks(&recorder->sink);
    hp_writer_append(recorder->sink.writer, HP_TABLE_CLOCKS, &row, 1);
    recorder->output.clock_ticks = row.ticks;
}

int hp_output_open(struct hp_recorder *recorder, const char *path, char **facts,
                   struct hp_error *err)
{
    struct hp_setup *setup = &recorder->setup;
    struct hp_sink *sink = &recorder->sink;
    sink->writer = hp_writer_create(path, err);
    if (!sink->writer)
        return -1;
    for (char *value; *facts && (value = strchr(*facts, '=')); facts++) {
        *value++ = '\0';
        hp_writer_fact(sink->writer, *facts, value);
        if (strcmp(*facts, "launch") == 0)
            recorder->launch = value;
    }
    struct rlimit limit; /* the totals need room too */
    if (getrlimit(RLIMIT_FSIZE, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY)
        setup->max_size = HP_MIN(setup->max_size, limit.rlim_cur / 2);

    sink->clock = setup->clock;
    sink->window_begin = setup->start_ticks + hp_ticks_from_ns(&setup->clock, setup->delay_ns);
    sink->window_end = setup->duration_ns ? sink->window_begin +
                                                hp_ticks_from_ns(&setup->clock, setup->duration_ns)
                                          : UINT64_MAX;
    sink->starts_paused = *setup->capture_range || (setup->flags & HP_SETUP_PROFILER_RANGE);
    sink->profile_since = setup->flags & HP_SETUP_PROFILE ? setup->start_ticks : 0;
    recorder->paths = (struct hp_paths){.writer = sink->writer, .may_forget = !sink->profile_since};
    recorder->state = (struct hp_state_row){
        .rank = setup->rank, .size = HP_MAX(setup->size, setup->rank + 1), .rank_process = HP_NONE};
    hp_output_flush(recorder);
    return 0;
}

void hp_output_warn(struct hp_recorder *recorder, const char *text)
{
    if (strcmp(recorder->warning.text, text) != 0)
        hp_writer_fact(recorder->sink.writer, "note", text);
    hp_fail(&recorder->warning, "%s", text);
}

static void settle_timelines(struct hp_process *process)
{
    for (size_t i = 0; i < process->readers.count; i++)
        hp_timeline_settle(&process->readers.items[i]->timeline);
}

static void stop_tracing(struct hp_recorder *recorder, const char *reason)
{
    for (size_t i = 0; i < recorder->processes.count; i++)
        settle_timelines(recorder->processes.items[i]);
    recorder->sink.profile_since = hp_recorder_now(recorder);
    recorder->paths.may_forget = false;
    hp_output_warn(recorder, reason);
}

/* Asking a parallel file system for its free space is costly, so that is done again only when the
 * file has used a small part of what there was, or after some seconds. */
void hp_output_limit(struct hp_recorder *recorder)
{
    if (recorder->sink.profile_since)
        return;
    uint64_t size = hp_writer_size(recorder->sink.writer);
    int64_t now = hp_clock_ns(CLOCK_MONOTONIC);
    if (size >= recorder->setup.max_size) {
        stop_tracing(recorder,
                     "a rank file reached its size limit, and holds only totals from then "
                     "on; raise --max-size to trace more");
    } else if (size >= recorder->output.next_check_size || now >= recorder->output.next_check_ns) {
        uint64_t spare = hp_space_spare(recorder->setup.folder);
        recorder->output.next_check_size = size + spare / 16 / (uint64_t)recorder->state.size;
        recorder->output.next_check_ns = now + SPACE_CHECK_SECONDS * HP_SECOND;
        if (!spare)
            stop_tracing(recorder, "the file system is nearly full, so only totals are kept from "
                                   "then on; free some space, or record elsewhere with -o DIR");
    }
}

void hp_output_flush(struct hp_recorder *recorder)
{
    size_t final_calls = recorder->open_calls.count;
    for (size_t i = 0; i < recorder->processes.count; i++) {
        struct hp_process *process = recorder->processes.items[i];
        struct hp_open_call_row call;
        for (size_t j = 0; j < process->readers.count; j++) {
            struct hp_reader *reader = process->readers.items[j];
            if (hp_reader_open_call(recorder, process, reader, &call))
                *HP_PUSH(recorder->open_calls) = call;
            if (reader->timeline.sink)
                hp_meters_read(recorder, reader);
        }
        settle_timelines(process);
    }
    /* In profile mode readings and side rows thin out, so that the file all but stops growing. */
    uint64_t now = hp_recorder_now(recorder), since = recorder->sink.profile_since;
    if (!since || recorder->end_ticks || recorder->is_alarmed ||
        recorder->output.clock_ticks < since ||
        now - recorder->output.clock_ticks > (recorder->output.clock_ticks - since) / 2) {
        read_clocks(recorder);
        hp_side_settle(&recorder->side, &recorder->sink);
    }

    struct hp_snapshot snapshot = {
        .state = recorder->state,
        .open_calls = recorder->open_calls.items,
        .open_call_count = recorder->open_calls.count,
        .totals = recorder->sink.totals.rows.items,
        .total_count = recorder->sink.totals.rows.count,
    };
    snapshot.state.ticks = recorder->end_ticks ? recorder->end_ticks : now;
    snapshot.state.profile_since = since;
    struct hp_error err;
    if (hp_writer_flush(recorder->sink.writer, &snapshot, &err) < 0)
        hp_fail(&recorder->warning,
                "%s; the program ran on, and what was written until then can be merged", err.text);
    recorder->open_calls.count = final_calls;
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
    if (recorder->state.rank_process == HP_NONE && (setup->flags & HP_SETUP_EXPECTS_MPI))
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
    hp_side_settle(&recorder->side, &recorder->sink);
    hp_output_flush(recorder); /* first what cannot be had again */
    hp_images_wait();
    hp_own_cost_write(recorder->sink.writer, &recorder->setup.clock);
    recorder->state.closed = 1;
    hp_output_flush(recorder);
    hp_writer_destroy(recorder->sink.writer);
}
