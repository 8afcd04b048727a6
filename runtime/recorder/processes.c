/* The processes of a rank: a wrapper script, the program, and whatever they start. */
#include "runtime/recorder/recorder.h"
#include "runtime/recorder/threads.h"

#include <signal.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

struct hp_process *hp_process_find(struct hp_recorder *recorder, int pid,
                                   const struct hp_socket_message *message)
{
    for (size_t i = 0; i < recorder->processes.count; i++) {
        struct hp_process *known = recorder->processes.items[i];
        if (known->pid != pid)
            continue;
        if (known->image == message->image)
            return known;
        known->pid = 0; /* it called exec, which is not the end of its pid */
        known->exec_ticks = message->image;
        hp_process_end(recorder, known);
        break;
    }
    struct hp_process *process = hp_alloc(1, sizeof *process);
    process->image = message->image;
    process->pid = pid;
    process->inner_pid = message->pid;
    process->pidfd = hp_pid_watch(pid);
    process->row = hp_threads_add_process(recorder, message);
    *HP_PUSH(recorder->processes) = process;
    return process;
}

void hp_process_start_mpi(struct hp_recorder *recorder, struct hp_process *process,
                          const struct hp_mpi_body *mpi)
{
    struct hp_state_row *state = &recorder->state;
    if (state->rank_process == HP_NONE) {
        state->rank_process = process->row;
        hp_launcher_detect_in(process->pid, &recorder->placement.launcher);
    }
    if (state->rank_process != process->row) {
        recorder->placement.has_several_ranks = true;
        hp_output_warn(recorder, "several processes under one hprof-run started MPI, and only the "
                                 "first is reported; put hprof-run after the launcher, as in "
                                 "mpirun -n 4 hprof-run ./solver");
        return;
    }
    state->mpi_phase = mpi->phase;
    if (mpi->phase == HP_MPI_STARTED && mpi->size > 0) {
        state->rank = mpi->rank;
        state->size = mpi->size;
        recorder->placement.knows_rank = true;
    }
}

/* The rank's process stands for the rank, and until there is one, the process that was started. */
static bool represents_rank(const struct hp_recorder *recorder, const struct hp_process *process)
{
    if (recorder->state.rank_process != HP_NONE)
        return process->row == recorder->state.rank_process;
    return process->pid == recorder->setup.top_pid;
}

void hp_process_set_ending(struct hp_recorder *recorder, const struct hp_process *process,
                           enum hp_ending ending, int code)
{
    if (represents_rank(recorder, process) && recorder->state.ending == HP_ENDING_UNKNOWN) {
        recorder->state.ending = ending;
        recorder->state.code = code;
    }
}

/* For a process that could not say how it ended, as after quick_exit or a one-shot handler. */
static void read_ending_from_kernel(struct hp_recorder *recorder, const struct hp_process *process)
{
    int status = process->has_ended ? hp_pid_status(process->pid, process->pidfd) : -1;
    if (status >= 0 && WIFEXITED(status))
        hp_process_set_ending(recorder, process, HP_ENDING_EXIT, WEXITSTATUS(status));
    else if (status >= 0 && WTERMSIG(status) != SIGKILL)
        hp_process_set_ending(recorder, process, HP_ENDING_SIGNAL, WTERMSIG(status));
    else
        hp_process_set_ending(recorder, process, HP_ENDING_KILLED, 0);
}

/* Under a wrapper script, a program without MPI is such a process. */
static void note_other_crash(struct hp_recorder *recorder, const struct hp_process *process)
{
    int status = process->has_ended ? hp_pid_status(process->pid, process->pidfd) : -1;
    int number = status >= 0 && WIFSIGNALED(status) ? WTERMSIG(status) : 0;
    if (number != SIGSEGV && number != SIGBUS && number != SIGFPE && number != SIGILL &&
        number != SIGABRT)
        return;
    char *text = hp_format("a process that the program started crashed with signal %d; for its "
                           "stack, start it with exec or directly under hprof-run",
                           number);
    hp_output_warn(recorder, text);
    free(text);
}

void hp_process_end(struct hp_recorder *recorder, struct hp_process *process)
{
    uint64_t now = process->exec_ticks ? process->exec_ticks : hp_recorder_now(recorder);
    for (size_t i = 0; i < process->readers.count; i++)
        hp_ring_reader_drain(recorder, process, process->readers.items[i]);
    bool stands_for_rank = represents_rank(recorder, process);
    hp_usage_end_process(recorder, process);
    for (size_t i = 0; i < process->readers.count; i++) {
        struct hp_ring_reader *reader = process->readers.items[i];
        struct hp_open_call_row call;
        bool in_call = hp_ring_reader_open_call(recorder, process, reader, &call);
        if (reader->thread_writer.sink)
            hp_statistics_end(recorder, reader, now);
        if (in_call && stands_for_rank)
            *HP_PUSH(recorder->open_calls) = call;
        else if (reader->thread_writer.sink)
            hp_thread_writer_end_unreported(&reader->thread_writer, now,
                                            recorder->setup.sample_rate);
    }
    /* A thread may have called exit long after the main one has left. */
    for (size_t i = 0; process->main_end && i < process->readers.count; i++)
        if (process->readers.items[i]->thread_writer.sink)
            hp_threads_end(process, process->readers.items[i]);
    for (size_t i = 0; i < process->readers.count; i++)
        hp_ring_reader_destroy(process->readers.items[i]);
    if (stands_for_rank || recorder->state.rank_process == HP_NONE)
        hp_gpu_add_missing(&recorder->sink, &process->launches);
    if (stands_for_rank) {
        read_ending_from_kernel(recorder, process);
        recorder->end_ticks = hp_recorder_now(recorder);
    } else {
        note_other_crash(recorder, process);
    }
    recorder->rank_ended |= process->row == recorder->state.rank_process;

    size_t at = 0;
    while (recorder->processes.items[at] != process)
        at++;
    recorder->processes.items[at] = recorder->processes.items[--recorder->processes.count];
    if (process->pidfd >= 0)
        close(process->pidfd);
    free(process->readers.items);
    free(process->modules.items);
    free(process->started.list.items);
    hp_gpu_launches_deinit(&process->launches);
    free(process);
}

void hp_processes_drain(struct hp_recorder *recorder)
{
    for (size_t i = recorder->processes.count; i-- > 0;) {
        struct hp_process *process = recorder->processes.items[i];
        for (size_t j = 0; j < process->readers.count; j++)
            hp_ring_reader_drain(recorder, process, process->readers.items[j]);
    }
}
