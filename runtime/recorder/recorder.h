/* The recorder: a process beside the program, which turns its rings into one rank file. HDF5 stays
 * out of the program that way, and either can die without harming the other. */
#ifndef HP_RECORDER_RECORDER_H
#define HP_RECORDER_RECORDER_H

#include "runtime/protocol/setup.h"
#include "runtime/recorder/collector_rows.h"
#include "runtime/recorder/gpu.h"
#include "runtime/recorder/output.h"
#include "runtime/recorder/placement.h"
#include "runtime/recorder/proc.h"
#include "runtime/recorder/regions.h"
#include "runtime/recorder/ring_reader.h"
#include "runtime/recorder/usage.h"

/* One program image. */
struct hp_process {
    uint64_t image;      /* the ticks at which it started */
    uint64_t exec_ticks; /* at which another took its place, or 0 */
    uint64_t main_end;   /* the ticks at which its main thread ended, or 0 */
    int pid, inner_pid;  /* as the recorder and as the process see it */
    int pidfd;           /* or -1 */
    bool has_ended;
    uint32_t row;
    uint32_t thread_count, pool_thread;
    HP_ARRAY(struct hp_ring_reader *) readers;
    HP_ARRAY(uint32_t) modules; /* module number to row + 1 */
    struct hp_open_regions started;
    struct hp_gpu_launches launches;
};

struct hp_recorder {
    struct hp_setup setup;
    const char *launch;
    struct hp_placement placement;
    struct hp_sink sink;
    struct hp_output output;
    struct hp_paths paths;
    struct hp_collector_rows collector_rows;
    struct hp_node_usage node;
    struct hp_map files; /* the hashes of those that have call statistics of their own */
    bool expects_kill;   /* a kill may follow, so a flush holds nothing back */
    struct hp_state_row state;
    HP_ARRAY(struct hp_process *) processes;      /* those that have not ended */
    HP_ARRAY(struct hp_open_call_row) open_calls; /* at the end of the rank's own process */
    bool saw_mpi_call; /* though perhaps no MPI_Init: OpenSHMEM starts MPI from within */
    bool rank_ended;
    bool top_ended;          /* the process that hprof-run became has */
    uint64_t end_ticks;      /* of the rank's own process, or 0 */
    struct hp_error warning; /* for the user, when the program ends */
};

static inline uint64_t hp_recorder_now(const struct hp_recorder *recorder)
{
    return hp_ticks_now(&recorder->setup.clock);
}

/* ---- records.c ---- */

/* Reads one record or more from the `size` bytes at `start`. Returns how many bytes it has used, or
 * 0 if they are damaged. */
size_t hp_records_read(struct hp_recorder *recorder, struct hp_process *process,
                       struct hp_ring_reader *reader, const char *start, size_t size);

/* ---- processes.c ---- */

struct hp_process *hp_process_find(struct hp_recorder *recorder, int pid,
                                   const struct hp_socket_message *message);
void hp_process_start_mpi(struct hp_recorder *recorder, struct hp_process *process,
                          const struct hp_mpi_body *mpi);
void hp_process_set_ending(struct hp_recorder *recorder, const struct hp_process *process,
                           enum hp_ending ending, int code);

/* Drains and frees it. */
void hp_process_end(struct hp_recorder *recorder, struct hp_process *process);
void hp_processes_drain(struct hp_recorder *recorder);

#endif
