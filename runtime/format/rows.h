/* The rows of a rank file, RUN/ranks/rank-000000.h5. docs/reference/file-format.md describes it for
 * users.
 *
 * A struct here is the row exactly as stored: little-endian, without padding. Released layouts
 * never change; a later version adds tables, kinds or operations.
 *
 * "Ticks" are readings of the clock that the metadata key "clock" names: the cycle counter ("tsc")
 * or CLOCK_MONOTONIC nanoseconds ("monotonic"). A "string" is an offset into the table `strings`,
 * where a NUL ends it; offset 0 is the empty string. Other references are row numbers. */
#ifndef HP_FORMAT_ROWS_H
#define HP_FORMAT_ROWS_H

#include "runtime/format/row_macros.h"

/* The root group's attributes "format" (a fixed-length string) and "version" (uint32). */
#define HP_RANK_FORMAT "hprof-rank"
#define HP_RANK_VERSION 1

#define HP_NONE UINT32_MAX /* in place of a row number */

/* ---- What ran where ------------------------------------------------------------------------ */

/* The run's metadata, stored as `facts`.
 *
 * A later row replaces an earlier one with the same key, except that all "note" rows count: they
 * are sentences for the user. The keys: launch, host, boot_id, command, program, directory,
 * started (UTC, ISO 8601), cpus (the binding, as "0-3"), label, clock, sample_rate, options,
 * ranks (those that --ranks chose, or empty), hprof_version, mpi_library, cupti_version, and
 * "thread_name TID". Ranks with the same host and boot_id share their clocks. */
#define HP_METADATA_ROW_FIELDS(FIELD, row)                                                         \
    FIELD(row, uint32_t, key, HP_IS_STRING)                                                        \
    FIELD(row, uint32_t, value, HP_IS_STRING)
HP_DECLARE_ROW(hp_metadata_row, HP_METADATA_ROW_FIELDS);

/* One program image: a process that calls exec gets a new row. */
#define HP_PROCESS_ROW_FIELDS(FIELD, row)                                                          \
    FIELD(row, int32_t, pid, HP_IS_ANY)                                                            \
    FIELD(row, uint32_t, program, HP_IS_STRING)
HP_DECLARE_ROW(hp_process_row, HP_PROCESS_ROW_FIELDS);

#define HP_THREAD_ROW_FIELDS(FIELD, row)                                                           \
    FIELD(row, uint64_t, begin, HP_IS_ANY) /* ticks */                                             \
    FIELD(row, uint32_t, process, HP_IS_ANY)                                                       \
    FIELD(row, int32_t, tid, HP_IS_ANY) /* equal to its process's pid on the main thread */
HP_DECLARE_ROW(hp_thread_row, HP_THREAD_ROW_FIELDS);

/* An executable or shared library. Its image for naming may be in RUN/modules/<build id>. */
#define HP_MODULE_ROW_FIELDS(FIELD, row)                                                           \
    FIELD(row, uint32_t, path, HP_IS_STRING)     /* "[vdso]" for the kernel's own library */       \
    FIELD(row, uint32_t, build_id, HP_IS_STRING) /* hex digits; empty if it has none */            \
    /* As the recorder saw the file, to recognise one without a build id; 0 if unseen. */          \
    FIELD(row, uint64_t, size, HP_IS_ANY)                                                          \
    FIELD(row, int64_t, modified_ns, HP_IS_ANY)
HP_DECLARE_ROW(hp_module_row, HP_MODULE_ROW_FIELDS);

/* ---- Call paths ---------------------------------------------------------------------------- */

enum hp_frame_kind {
    /* `address` is an ELF virtual address of `module`, and lies inside the instruction: return
     * addresses have had 1 taken off. With `module` HP_NONE it is code outside any module. */
    HP_FRAME_CODE,
    /* In all other kinds `address` is a string, the frame's name. */
    HP_FRAME_LABEL, /* HP_LABEL_*, which stand for code that cannot be told */
    HP_FRAME_MPI,   /* an intercepted MPI function */
    HP_FRAME_HPROF, /* only in files of earlier releases: HP_LABEL_CLOCK_SYNC, timed as a call */
    HP_FRAME_CUDA, /* a call of the CUDA runtime or driver; the frames above it may be CUDA's own */
    /* Work on a GPU, as a leaf below the call that launched it, or as a root if that is unknown: a
     * kernel's mangled name, or a description in brackets such as "[copy host to device]". */
    HP_FRAME_GPU,
    /* A named region, "name" or "domain:name". Its parent is the region that was innermost on its
     * thread when it began; no code frame is above or below it. */
    HP_FRAME_REGION,
    HP_FRAME_OS,     /* an intercepted function of the C library, such as read */
    HP_FRAME_OPENMP, /* a wait in the OpenMP runtime: HP_LABEL_OMP_* */
    HP_FRAME_KINDS
};

/* Ends the name of a frame of HP_FRAME_OS whose descriptor was a pipe, socket or terminal. */
#define HP_ON_PIPE " (not a file)"

#define HP_LABEL_TRUNCATED "<truncated>" /* the root of a stack whose outer frames are unknown */
#define HP_LABEL_KERNEL "<kernel>"       /* kernel time that the sampler cannot place */
#define HP_LABEL_UNSAMPLED "<unsampled>" /* CPU time that has no samples to divide it by */
#define HP_LABEL_CLOCK_SYNC "<hprof clock sync>"

/* A node of the tree that calls and samples share. hprof's own frames are left out. */
#define HP_PATH_ROW_FIELDS(FIELD, row)                                                             \
    FIELD(row, uint64_t, address, HP_IS_ANY)                                                       \
    /* an earlier row, or HP_NONE for an outermost frame */                                        \
    FIELD(row, uint32_t, parent, HP_IS_ANY)                                                        \
    FIELD(row, uint32_t, module, HP_IS_ANY)                                                        \
    FIELD(row, uint32_t, kind, HP_IS_ANY)
HP_DECLARE_PACKED_ROW(hp_path_row, HP_PATH_ROW_FIELDS);

/* ---- Communicators, windows and files ------------------------------------------------------ */

enum hp_object_kind {
    HP_OBJECT_COMM,
    HP_OBJECT_INTERCOMM,
    HP_OBJECT_WINDOW,
    HP_OBJECT_FILE
};

/* A later row with the same number renames the object. */
#define HP_OBJECT_ROW_FIELDS(FIELD, row)                                                           \
    /* the same on every member, and on no other object of the run */                              \
    FIELD(row, uint64_t, id, HP_IS_ANY)                                                            \
    FIELD(row, uint32_t, number, HP_IS_ANY) /* what signatures call it in this file; from 1 */     \
    FIELD(row, uint32_t, kind, HP_IS_ANY)                                                          \
    /* the name that the program gave it, or a file's path */                                      \
    FIELD(row, uint32_t, name, HP_IS_STRING)                                                       \
    FIELD(row, uint32_t, creator, HP_IS_STRING) /* the MPI function that made it */                \
    FIELD(row, uint32_t, size, HP_IS_ANY)       /* of this rank's group */                         \
    /* the size of an inter-communicator's other group, else 0 */                                  \
    FIELD(row, uint32_t, remote_size, HP_IS_ANY)                                                   \
    /* Rows of `members` that list this rank's group and then the remote one, in rank order. */    \
    FIELD(row, uint32_t, first_member, HP_IS_ANY)                                                  \
    FIELD(row, uint32_t, member_rows, HP_IS_ANY)
HP_DECLARE_ROW(hp_object_row, HP_OBJECT_ROW_FIELDS);

/* The world ranks first, first + stride, ... A process of another job is HP_PEER_FOREIGN. */
#define HP_MEMBER_ROW_FIELDS(FIELD, row)                                                           \
    FIELD(row, int32_t, first, HP_IS_ANY)                                                          \
    FIELD(row, int32_t, stride, HP_IS_ANY)                                                         \
    FIELD(row, int32_t, count, HP_IS_ANY)
HP_DECLARE_ROW(hp_member_row, HP_MEMBER_ROW_FIELDS);

/* ---- Events -------------------------------------------------------------------------------- */

enum hp_event_kind {
    /* An intercepted call, with its first operation if it has any. `path` ends in the function.
     * `length` is its wall time in ticks. Calls of the kinds HP_FRAME_OS and HP_FRAME_OPENMP have
     * no operation, and are events only from a threshold on; samples stand for the shorter ones. */
    HP_EVENT_CALL,
    /* A further operation of the thread's latest call, which may be in the block before. Gap and
     * length are 0, and `path` is the call's. */
    HP_EVENT_MORE,
    /* The thread was at `path`, outside any call. `length` is the sample's weight in CPU ns. */
    HP_EVENT_SAMPLE,
    /* The thread was off the CPU for `length` ns, outside any call, at some time between the end
     * of its latest call (or its own start) and this event. All other time outside calls, up to the
     * thread's last event, was spent on the CPU. */
    HP_EVENT_OFF_CPU,
    HP_EVENT_THREAD_END,
    /* Recording was off, or events were lost, from the event before until this one: that time
     * belongs to nothing. */
    HP_EVENT_RESUME,
    /* An operation made while recording was off (--delay, --duration, MPI_Pcontrol). It is kept so
     * that the operations around it still match, and counts for nothing else: a message with a
     * paused end is neither matched nor unmatched. It has no path, its time may be up to a
     * millisecond early, and the time from the event before belongs to nothing. */
    HP_EVENT_PAUSED,
    /* `path` is a region, and a BEGIN's `sent` is the bytes of an NCCL call. With `request` 0, an
     * END closes its thread's latest open BEGIN of the same path. Otherwise `request` pairs the
     * two, which may be on different threads. Regions and marks neither end a gap between calls nor
     * begin one. Either end may be missing, as after a kill or outside the recorded time. */
    HP_EVENT_REGION_BEGIN,
    HP_EVENT_REGION_END,
    HP_EVENT_MARK,
    /* Only in totals: `count` GPU rows with this `path`, whose kind is in `op`, device in `peer`
     * and bytes in `sent`, lasting `length` ticks in all. `thread` is HP_THREADS_WITHOUT_CALLS. A
     * total of kind HP_EVENT_REGION_END likewise has the summed ticks of its regions. */
    HP_EVENT_GPU,
    /* The thread's latest call, of kind HP_FRAME_OS, was off the CPU for `length` ns. It follows
     * the call directly and has its `path`; a long time takes several. */
    HP_EVENT_BLOCKED,
    /* Counter number `peer` counted `length` + `sent` at `path`: inside calls with that path, or
     * near a sample with it. Events of these two kinds that have the same time are a batch, which
     * covers the time since the thread's batch before. They neither end a gap nor begin one. */
    HP_EVENT_COUNTED,
    /* The same for counts outside calls that no sample stands for: in gaps that ended in a call
     * with `path`, or with HP_NONE, since the latest call or end of a region. */
    HP_EVENT_COUNTED_BEFORE,
    HP_EVENT_KINDS
};

/* Peers are ranks of MPI_COMM_WORLD, or one of these. MPI_PROC_NULL gives no operation. */
enum {
    HP_PEER_NONE = -1,
    HP_PEER_ANY = -2,
    HP_PEER_FOREIGN = -3,
    HP_TAG_ANY = -1,
};

/* `request` ties the start of a non-blocking operation to its end, and is 0 in a blocking one. A
 * number is free again once its operation has ended. Any thread of the rank may end it: taking the
 * threads' calls in the order of their ends puts every start before its end. */
enum hp_op {
    HP_OP_NONE,
    HP_OP_SEND,       /* object, peer, tag, sent, request */
    HP_OP_RECV_POST,  /* object, peer and tag as asked for, request; also a matched probe */
    HP_OP_RECV,       /* object, peer and tag as found, received, request */
    HP_OP_COLLECTIVE, /* object, peer (the root), tag (hp_collective), sent, received, request */
    HP_OP_DONE,       /* request: a send, collective, one-sided or file operation completed */
    HP_OP_CANCELLED,  /* request: the send or receive never took place */
    HP_OP_ABANDONED,  /* request: freed while active, or failed; a receive's sender is unknown */
    HP_OP_PROBE,      /* object, peer, tag: found a message and left it there */
    /* Tests or probes that found nothing, folded: `request` is the number of calls, and gap and
     * length are their sums. */
    HP_OP_POLL,
    HP_OP_ONE_SIDED, /* object, peer (the target), sent, received, request */
    HP_OP_FILE,      /* object, sent (written), received (read), request */
    HP_OP_PARTNER,   /* object, peer, tag (hp_partner): a rank that the call depends on */
    HP_OP_READY,     /* object, request: more partitions of that send are ready */
    HP_OP_LOCK,      /* object, peer (the target, or HP_PEER_ANY for all), tag (hp_lock_step) */
    HP_OP_SERIES,    /* object, request, tag (its series): that persistent request has been made */
    HP_OP_COUNT
};

/* Polls fold only with those whose gaps lie on the same side of these. A brief gap is too short for
 * work, and a short one may be a polling loop's own. */
enum {
    HP_BRIEF_GAP_NS = 120,
    HP_SHORT_GAP_NS = 2000,
};

/* The last four serve only to find waits, and no output lists them among a call's operations. */
static inline bool hp_op_is_listed(enum hp_op op)
{
    return op != HP_OP_NONE && op < HP_OP_PARTNER;
}

/* A list of partners has an operation for each, after one with HP_PEER_NONE that begins it. */
enum hp_partner {
    /* A communicator's first neighbourhood collective lists both, before its own operation. */
    HP_PARTNER_SOURCE,
    HP_PARTNER_TARGET,
    /* The groups of MPI_Win_post and MPI_Win_start. */
    HP_PARTNER_POST,
    HP_PARTNER_START,
    /* These end those epochs, and list nobody. */
    HP_PARTNER_COMPLETE,
    HP_PARTNER_WAIT,
};

/* The calls of a passive-target epoch. The first three open one. */
enum hp_lock_step {
    HP_LOCK_EXCLUSIVE,
    HP_LOCK_SHARED,
    HP_LOCK_UNCHECKED, /* with MPI_MODE_NOCHECK, which promises that no lock conflicts */
    HP_LOCK_FLUSH,
    HP_LOCK_FLUSH_LOCAL,
    HP_LOCK_RELEASE,
    HP_LOCK_STEPS
};

/* The n-th HP_OP_COLLECTIVE of a series on an object is the same operation on each of its members.
 * See HP_SERIES_SHIFT. */
enum hp_collective {
    HP_COLLECTIVE_BARRIER,
    HP_COLLECTIVE_ALL_TO_ALL,
    HP_COLLECTIVE_ONE_TO_ALL,
    HP_COLLECTIVE_ALL_TO_ONE,
    HP_COLLECTIVE_SCAN,
    HP_COLLECTIVE_NEIGHBOUR,
    HP_COLLECTIVE_MANAGE, /* makes or ends something, such as a communicator or MPI itself */
};

enum {
    /* Partitioned sends match only partitioned receives. */
    HP_FLAG_PARTITIONED = 1,
    /* The n-th HP_OP_FILE with this flag on a file is the same access on each of its members. */
    HP_FLAG_COLLECTIVE = 2,
    /* The mode of a persistent send, which the name of MPI_Start does not tell. */
    HP_FLAG_BUFFERED = 4,
    HP_FLAG_SYNCHRONOUS = 8,
    /* Ranks may start persistent collectives in different orders, so each has a series of its own,
     * numbered from 1 in the order of creation. All other collectives are in series 0. Partitioned
     * sends and receives match in the order of creation too, so those with one peer and tag are
     * numbered likewise. In these bits the numbers start again after the last. The request's
     * HP_OP_SERIES has the whole one. */
    HP_SERIES_SHIFT = 8,
    HP_LAST_SERIES = 127,
};

/* All that an event says apart from its times. Fields that do not apply are 0, but `peer` is
 * HP_PEER_NONE and `path` is HP_NONE. */
#define HP_SIGNATURE_FIELDS(FIELD, row)                                                            \
    FIELD(row, uint64_t, sent, HP_IS_ANY)     /* bytes */                                          \
    FIELD(row, uint64_t, received, HP_IS_ANY) /* bytes */                                          \
    FIELD(row, uint32_t, path, HP_IS_ANY)                                                          \
    FIELD(row, uint32_t, object, HP_IS_ANY)                                                        \
    FIELD(row, int32_t, peer, HP_IS_ANY)                                                           \
    FIELD(row, int32_t, tag, HP_IS_ANY)                                                            \
    FIELD(row, uint32_t, request, HP_IS_ANY)                                                       \
    FIELD(row, uint8_t, kind, HP_IS_ANY) /* enum hp_event_kind */                                  \
    FIELD(row, uint8_t, op, HP_IS_ANY)   /* enum hp_op */                                          \
    FIELD(row, uint16_t, flags, HP_IS_ANY)
HP_DECLARE_ROW(hp_signature, HP_SIGNATURE_FIELDS);

/* For reading and writing a signature eight bytes at a time. */
typedef uint64_t __attribute__((may_alias)) hp_word;

/* An event begins `gap` ticks after the end of the one before it, or after its block's `begin`.
 * A call ends `length` ticks later; every other kind ends where it begins. */
#define HP_EVENT_ROW_FIELDS(FIELD, row)                                                            \
    FIELD(row, uint16_t, signature, HP_IS_ANY) /* among those of its block */                      \
    FIELD(row, uint32_t, gap, HP_IS_ANY)                                                           \
    FIELD(row, uint32_t, length, HP_IS_ANY)
HP_DECLARE_PACKED_ROW(hp_event_row, HP_EVENT_ROW_FIELDS);

/* The length of a call too long for 32 bits. It is its block's last event, and ends with it. */
#define HP_LENGTH_TO_END UINT32_MAX

enum {
    HP_EVENT_CHUNK_ROWS = 8192,
    HP_SIGNATURE_CHUNK_ROWS = 256,
};

/* Consecutive events of one thread, which decode without any other block. Block n's events are the
 * start of chunk n of `events`. Its signatures, at most one an event, start a chunk of `signatures`
 * and fill as many as they need. Chunks are padded with zeros, shuffled, deflated and written once.
 * A thread's blocks are in time order. */
#define HP_BLOCK_ROW_FIELDS(FIELD, row)                                                            \
    FIELD(row, uint64_t, begin, HP_IS_ANY) /* ticks */                                             \
    FIELD(row, uint64_t, end, HP_IS_ANY)   /* ticks */                                             \
    FIELD(row, uint32_t, thread, HP_IS_ANY)                                                        \
    FIELD(row, uint32_t, event_count, HP_IS_ANY)                                                   \
    FIELD(row, uint32_t, signature_chunk, HP_IS_ANY)                                               \
    FIELD(row, uint32_t, signature_count, HP_IS_ANY)
HP_DECLARE_ROW(hp_block_row, HP_BLOCK_ROW_FIELDS);

/* ---- Clocks -------------------------------------------------------------------------------- */

/* Three clocks read together, at the start, at every flush and at the end. */
#define HP_CLOCK_ROW_FIELDS(FIELD, row)                                                            \
    FIELD(row, uint64_t, ticks, HP_IS_ANY)                                                         \
    FIELD(row, int64_t, monotonic_ns, HP_IS_ANY)                                                   \
    FIELD(row, int64_t, wall_ns, HP_IS_ANY)
HP_DECLARE_ROW(hp_clock_row, HP_CLOCK_ROW_FIELDS);

/* A ping-pong with another host, in CLOCK_MONOTONIC nanoseconds: that host's clock read
 * `peer_ns` at some time between `sent_ns` and `received_ns` on this one. Each exchange stores its
 * fastest way out and its fastest way back, under one `exchange` number. A negative `peer` N stands
 * for the host in the metadata key "sync_peer N"; any other is a rank on that host. */
#define HP_SYNC_ROW_FIELDS(FIELD, row)                                                             \
    FIELD(row, int64_t, sent_ns, HP_IS_ANY)                                                        \
    FIELD(row, int64_t, peer_ns, HP_IS_ANY)                                                        \
    FIELD(row, int64_t, received_ns, HP_IS_ANY)                                                    \
    FIELD(row, int32_t, peer, HP_IS_ANY)                                                           \
    FIELD(row, uint32_t, exchange, HP_IS_ANY)
HP_DECLARE_ROW(hp_sync_row, HP_SYNC_ROW_FIELDS);

/* ---- State --------------------------------------------------------------------------------- */

enum hp_ending {
    HP_ENDING_UNKNOWN, /* still running, or the recorder was killed */
    HP_ENDING_EXIT,    /* `code` is the exit status */
    HP_ENDING_SIGNAL,  /* `code` is the signal */
    HP_ENDING_ABORT,   /* MPI_Abort; `code` is its error code */
    HP_ENDING_KILLED,  /* it vanished, as after SIGKILL */
};

enum hp_mpi_phase {
    HP_MPI_UNUSED,
    HP_MPI_STARTED,
    HP_MPI_FINALIZED
};

/* A call that had not returned when the state was written. It begins at or after the end of its
 * thread's last event. For a crash outside any call, `path` is the stack and ends in code. */
#define HP_OPEN_CALL_ROW_FIELDS(FIELD, row)                                                        \
    FIELD(row, uint64_t, begin, HP_IS_ANY) /* ticks */                                             \
    FIELD(row, uint32_t, thread, HP_IS_ANY)                                                        \
    FIELD(row, uint32_t, path, HP_IS_ANY)                                                          \
    FIELD(row, uint32_t, object, HP_IS_ANY) /* what it waits on, or 0 */                           \
    /* HP_PEER_NONE if the call names no peer */                                                   \
    FIELD(row, int32_t, peer, HP_IS_ANY)                                                           \
    FIELD(row, int32_t, tag, HP_IS_ANY)
HP_DECLARE_PACKED_ROW(hp_open_call_row, HP_OPEN_CALL_ROW_FIELDS);

/* Sums that replace events once tracing has stopped (profile mode). `signature` has no tag or
 * request, and holds summed bytes. `count` events add up to `length`, in their kind's unit; folded
 * polls count singly. An HP_EVENT_THREAD_END row's `length` is the ticks that the sums cover, which
 * begin at the end of the thread's last event. Threads that have ended are pooled: those with calls
 * under HP_THREADS_WITH_CALLS, the others under HP_THREADS_WITHOUT_CALLS. */
#define HP_TOTAL_ROW_FIELDS(FIELD, row)                                                            \
    FIELD(row, struct hp_signature, signature, HP_IS_STRUCT(hp_signature))                         \
    FIELD(row, uint64_t, count, HP_IS_ANY)                                                         \
    FIELD(row, uint64_t, length, HP_IS_ANY)                                                        \
    FIELD(row, uint32_t, thread, HP_IS_ANY)                                                        \
    FIELD(row, uint32_t, process, HP_IS_ANY)
HP_DECLARE_ROW(hp_total_row, HP_TOTAL_ROW_FIELDS);

#define HP_THREADS_WITH_CALLS (HP_NONE - 1)
#define HP_THREADS_WITHOUT_CALLS (HP_NONE - 2)

/* The tables that only grow. */
enum hp_table_id {
    HP_TABLE_STRINGS,
    HP_TABLE_METADATA,
    HP_TABLE_PROCESSES,
    HP_TABLE_THREADS,
    HP_TABLE_MODULES,
    HP_TABLE_PATHS,
    HP_TABLE_OBJECTS,
    HP_TABLE_MEMBERS,
    HP_TABLE_BLOCKS,
    HP_TABLE_CLOCKS,
    HP_TABLE_SYNCS,
    HP_TABLE_COUNT
};

/* The table `state` has two rows, written in turn after all that they count has been flushed. Row
 * n owns the tables `open_calls_n` and `totals_n`. Readers take the row with the highest sequence
 * whose checksums hold and whose rows all exist, and ignore whatever lies beyond its counts. */
#define HP_STATE_ROW_FIELDS(FIELD, row)                                                            \
    FIELD(row, uint64_t, sequence, HP_IS_ANY) /* from 1 */                                         \
    FIELD(row, uint64_t, ticks, HP_IS_ANY)    /* when it was written, or when the program ended */ \
    FIELD(row, uint64_t, events_lost, HP_IS_ANY)                                                   \
    /* ticks from which there are only totals; 0 if all is traced */                               \
    FIELD(row, uint64_t, profile_since, HP_IS_ANY)                                                 \
    FIELD(row, uint64_t[HP_TABLE_COUNT], rows, HP_IS_ANY)                                          \
    /* These two come from MPI once it has started, and until then from the launcher. */           \
    FIELD(row, int32_t, rank, HP_IS_ANY)                                                           \
    FIELD(row, int32_t, size, HP_IS_ANY)                                                           \
    /* the process that called MPI_Init first, or HP_NONE */                                       \
    FIELD(row, uint32_t, rank_process, HP_IS_ANY)                                                  \
    FIELD(row, uint32_t, mpi_phase, HP_IS_ANY)                                                     \
    /* how the rank's process ended, or without one, the program that was started */               \
    FIELD(row, uint32_t, ending, HP_IS_ANY)                                                        \
    FIELD(row, int32_t, code, HP_IS_ANY)                                                           \
    FIELD(row, uint32_t, closed, HP_IS_ANY) /* 1: the recorder has finished */                     \
    FIELD(row, uint32_t, open_call_count, HP_IS_ANY)                                               \
    FIELD(row, uint32_t, total_count, HP_IS_ANY)                                                   \
    /* The CRC-32s of this state's open calls and totals. */                                       \
    FIELD(row, uint32_t, open_calls_crc, HP_IS_ANY)                                                \
    FIELD(row, uint32_t, totals_crc, HP_IS_ANY)                                                    \
    FIELD(row, uint32_t, crc, HP_IS_ANY) /* of all the bytes before it */
HP_DECLARE_ROW(hp_state_row, HP_STATE_ROW_FIELDS);

/* The table `checks` says, for each row of `state`, how much of each table belongs to that
 * snapshot. A network file system may store a state before the rows that it counts, and only these
 * rows show it. The first half of the table goes with the first state. A file may lack it. */
#define HP_CHECK_ROW_FIELDS(FIELD, row)                                                            \
    FIELD(row, uint64_t, sequence, HP_IS_ANY) /* the state's */                                    \
    FIELD(row, uint64_t, rows, HP_IS_ANY)     /* of the table, with padding */                     \
    /* Of a collector table NAME: the rows in NAME_0 or NAME_1, which are still being summed. */   \
    FIELD(row, uint32_t, recent_rows, HP_IS_ANY)                                                   \
    /* CRC-32 of those, or of all rows of a table that is not compressed */                        \
    FIELD(row, uint32_t, rows_crc, HP_IS_ANY)                                                      \
    FIELD(row, char[20], table, HP_IS_ANY) /* its name, padded with NULs */                        \
    FIELD(row, uint32_t, crc, HP_IS_ANY)   /* of all the bytes before it */
HP_DECLARE_ROW(hp_check_row, HP_CHECK_ROW_FIELDS);

#endif
