#include "runtime/recorder/threads.h"

#include "runtime/recorder/recorder.h"

enum {
    /* Of a process. The call statistics and usage of later ones are pooled. */
    MAX_LISTED_THREADS = 512,
    /* In profile mode, so that a script's commands leave room for the program that follows. */
    MAX_LATE_PROCESSES = 1000,
    /* A process's own rows, and the totals and usage of its main thread. */
    PROCESS_BYTES = 2048,
    USUAL_EXIT_MS = 10, /* from the end of the main thread to that of the others */
};

static uint32_t append_process(struct hp_sink *sink, int32_t pid, uint32_t program)
{
    return hp_writer_append(sink->writer, HP_TABLE_PROCESSES,
                            &(struct hp_process_row){pid, program}, 1);
}

static uint32_t append_thread(struct hp_sink *sink, const struct hp_thread_row *row)
{
    return hp_writer_append(sink->writer, HP_TABLE_THREADS, row, 1);
}

uint32_t hp_threads_add_process(struct hp_recorder *recorder,
                                const struct hp_socket_message *message)
{
    struct hp_sink *sink = &recorder->sink;
    struct hp_threads *threads = &sink->threads;
    bool is_first = !threads->has_processes;
    threads->has_processes = true;
    if (is_first || (threads->late_processes < MAX_LATE_PROCESSES &&
                     hp_sink_has_room(sink, HP_DETAIL_FULL, PROCESS_BYTES))) {
        threads->late_processes += sink->profile_since != 0;
        return append_process(sink, message->pid, hp_sink_name(sink, message->program, ""));
    }
    hp_sink_omit(sink, HP_OMITS_THREADS);
    if (!threads->shared_process) {
        threads->shared_process =
            append_process(sink, -1, hp_writer_string(sink->writer, "<other processes>"));
        threads->shared_thread = append_thread(
            sink, &(struct hp_thread_row){hp_recorder_now(recorder), threads->shared_process, 0});
    }
    return threads->shared_process;
}

static bool is_pooled(const struct hp_sink *sink, const struct hp_process *process)
{
    return sink->threads.shared_process && process->row == sink->threads.shared_process;
}

/* The first thread of a process to be pooled lends its row to all later ones. */
static void pool_thread(struct hp_process *process, struct hp_ring_reader *reader, uint32_t row)
{
    if (!process->pool_thread)
        process->pool_thread = row;
    reader->listed_thread = process->pool_thread;
    reader->is_pooled = true;
}

static void begin_writing(struct hp_sink *sink, struct hp_process *process,
                          struct hp_ring_reader *reader, const struct hp_thread_row *thread)
{
    bool is_main = thread->tid == process->inner_pid;
    if (is_pooled(sink, process))
        process->pool_thread = sink->threads.shared_thread;
    bool has_row = !is_pooled(sink, process) &&
                   (is_main || hp_sink_has_room(sink, HP_DETAIL_FULL, sizeof *thread));
    /* A process has these two rows in any case, and had room for them when it began. */
    uint32_t row = has_row || !process->pool_thread ? append_thread(sink, thread) : HP_NONE;
    hp_thread_writer_begin(&reader->thread_writer, sink, thread, has_row ? row : HP_NONE,
                           is_main && has_row);
    reader->listed_thread = row;
    reader->is_pooled = false;
    if (!has_row)
        hp_sink_omit(sink, HP_OMITS_THREADS);
    if (process->thread_count++ >= MAX_LISTED_THREADS || !has_row)
        pool_thread(process, reader, row);
}

void hp_threads_begin(struct hp_recorder *recorder, struct hp_process *process,
                      struct hp_ring_reader *reader, const struct hp_thread_body *body)
{
    begin_writing(&recorder->sink, process, reader,
                  &(struct hp_thread_row){body->begin, process->row, body->tid});
    reader->slot_states.count = 0;
    uint64_t begin = HP_MAX(HP_MIN(body->begin, hp_recorder_now(recorder)), 1);
    reader->usage = (struct hp_thread_usage){.tid = body->tid, .seen.ticks = begin};
}

static bool is_oldest(const struct hp_process *process,
                      const struct hp_thread_writer *thread_writer)
{
    for (size_t i = 0; i < process->readers.count; i++) {
        const struct hp_thread_writer *other = &process->readers.items[i]->thread_writer;
        if (other->sink && other->thread < thread_writer->thread)
            return false;
    }
    return true;
}

/* Pooled totals have no times. So once the main thread has left with pthread_exit, the oldest
 * thread keeps its own, from which the merge learns how long the process was recorded. */
void hp_threads_end(struct hp_process *process, struct hp_ring_reader *reader)
{
    struct hp_thread_writer *thread_writer = &reader->thread_writer;
    if (thread_writer->is_main)
        process->main_end = thread_writer->end;
    else if (process->main_end && thread_writer->end > process->main_end &&
             hp_ticks_to_ns(&thread_writer->sink->clock, thread_writer->end - process->main_end) >
                 USUAL_EXIT_MS * HP_MILLISECOND &&
             is_oldest(process, thread_writer))
        hp_thread_writer_keep_totals(thread_writer);
    hp_thread_writer_close(thread_writer);
}

void hp_threads_unpool_process(struct hp_recorder *recorder, struct hp_process *process)
{
    struct hp_sink *sink = &recorder->sink;
    if (!is_pooled(sink, process) || recorder->state.rank_process != HP_NONE ||
        !hp_sink_has_room(sink, HP_DETAIL_ESSENTIAL, PROCESS_BYTES))
        return;
    process->row = append_process(sink, process->inner_pid, 0);
    process->thread_count = process->pool_thread = 0;
    for (size_t i = 0; i < process->readers.count; i++) {
        struct hp_ring_reader *reader = process->readers.items[i];
        if (!reader->thread_writer.sink)
            continue;
        struct hp_thread_row thread = {reader->thread_writer.end, process->row, reader->usage.tid};
        hp_thread_writer_close(&reader->thread_writer);
        begin_writing(sink, process, reader, &thread);
        reader->usage.is_listed = false;
    }
}

uint32_t hp_threads_listed(struct hp_recorder *recorder, struct hp_ring_reader *reader)
{
    if (reader->is_pooled || reader->thread_writer.is_main ||
        hp_sink_has_room(&recorder->sink, HP_DETAIL_FULL, 0))
        return reader->listed_thread;
    hp_sink_omit(&recorder->sink, HP_OMITS_THREADS);
    for (size_t i = 0; i < recorder->processes.count; i++)
        if (recorder->processes.items[i]->row == reader->thread_writer.process)
            pool_thread(recorder->processes.items[i], reader, reader->listed_thread);
    return reader->listed_thread;
}
