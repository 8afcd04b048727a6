/* What libhprof offers the libraries of wrappers that it loads. It is a table rather than exported
 * symbols, so that the program sees only the functions that are intercepted. */
#ifndef HP_PROBE_API_H
#define HP_PROBE_API_H

#include "runtime/protocol/ring.h"
#include "runtime/protocol/setup.h"

#include <sys/uio.h>

struct hp_thread;

/* An intercepted function. It is told from others by its address. */
struct hp_callee {
    const char *name;
    enum hp_frame_kind kind;
    bool polls; /* it is often called between tiny pieces of work, as MPI_Test is */
};

/* Where a wrapper was called from. */
struct hp_call_site {
    const void *return_address;
    /* The caller's stack pointer. If it is NULL, the site stands for the body of a parallel region,
     * and `return_address` is its struct hp_parallel_origin. */
    const void *frame;
};

#define HP_CALL_SITE() ((struct hp_call_site){__builtin_return_address(0), __builtin_dwarf_cfa()})

/* A signature travels as five words, each stored and loaded whole, which `volatile` enforces. A
 * wider load of what was just stored in pieces stalls the processor for longer than
 * a copy takes. */
enum {
    HP_WORD_SENT,
    HP_WORD_RECEIVED,
    HP_WORD_PATH_OBJECT,
    HP_WORD_PEER_TAG,
    HP_WORD_REQUEST_KIND_OP_FLAGS,
    HP_KIND_SHIFT = 32,
    HP_OP_SHIFT = 40,
    HP_FLAGS_SHIFT = 48,
};

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__ &&
                   offsetof(struct hp_signature, flags) == 38,
               "the words must match the fields");

/* Leaves the path and the kind 0. */
static inline __attribute__((always_inline)) void hp_signature_store(struct hp_signature *to,
                                                                     struct hp_signature from)
{
    volatile hp_word *words = (hp_word *)to;
    words[HP_WORD_SENT] = from.sent;
    words[HP_WORD_RECEIVED] = from.received;
    words[HP_WORD_PATH_OBJECT] = (uint64_t)from.object << 32;
    words[HP_WORD_PEER_TAG] = (uint64_t)(uint32_t)from.tag << 32 | (uint32_t)from.peer;
    words[HP_WORD_REQUEST_KIND_OP_FLAGS] =
        (uint64_t)from.flags << HP_FLAGS_SHIFT | (uint64_t)from.op << HP_OP_SHIFT | from.request;
}

/* Copies a signature, and ORs `path` into HP_WORD_PATH_OBJECT and the last argument into the last
 * word. */
static inline void hp_signature_copy(struct hp_signature *to, const struct hp_signature *from,
                                     uint32_t path, uint64_t request_kind_op_flags)
{
    volatile hp_word *words = (hp_word *)to;
    const volatile hp_word *given = (const hp_word *)from;
    words[HP_WORD_SENT] = given[HP_WORD_SENT];
    words[HP_WORD_RECEIVED] = given[HP_WORD_RECEIVED];
    words[HP_WORD_PATH_OBJECT] = given[HP_WORD_PATH_OBJECT] | path;
    words[HP_WORD_PEER_TAG] = given[HP_WORD_PEER_TAG];
    words[HP_WORD_REQUEST_KIND_OP_FLAGS] =
        given[HP_WORD_REQUEST_KIND_OP_FLAGS] | request_kind_op_flags;
}

/* Why collectors are asked to hand over what they hold back. */
enum hp_flush_reason {
    HP_FLUSH_FINALIZE, /* the process goes on, but after MPI_Finalize a launcher may end it */
    HP_FLUSH_EXIT,     /* by exit or MPI_Abort */
    HP_FLUSH_SIGNAL,   /* in the handler of a fatal signal; SIGKILL may follow within a second */
};

/* All of these keep errno. Those that take a thread go between its `enter` and `leave`, or between
 * its `begin_append` and `end_append`. */
struct hp_probe_api {
    /* Begins a call. Returns NULL inside another call, which is then not recorded: what MPI does
     * through its own interface is part of the call that the program made. */
    struct hp_thread *(*enter)(const struct hp_callee *callee, struct hp_call_site site);

    /* Says what the call is about to block on, in case it never returns. */
    void (*blocks_on)(struct hp_thread *thread, uint32_t object, int32_t peer, int32_t tag);

    /* Adds an operation, whose kind and path are 0, to the call. The first ends the call's time. */
    void (*emit)(struct hp_thread *thread, const struct hp_signature *operation);
    void (*leave)(struct hp_thread *thread);

    /* Says that the call in progress on this thread launches GPU work. That may be the outer call
     * inside which `enter` returned NULL. */
    void (*note_gpu_launch)(uint32_t correlation);

    /* For appending from outside a call, or from within another's. Between the two the thread is
     * busy, and is not sampled. The first returns NULL if nothing can be appended now. */
    struct hp_thread *(*begin_append)(void);
    void (*end_append)(struct hp_thread *thread);

    /* hp_ring_append and hp_ring_append_row of thread_buffer.h. */
    void (*append)(struct hp_thread *thread, enum hp_record_type type, const struct iovec *parts,
                   size_t count);
    bool (*append_row)(struct hp_thread *thread, enum hp_collector_table_id table, const void *row,
                       size_t size, const char *const *texts);

    void (*pause)(bool paused);                 /* the recording of all threads */
    void (*flush)(enum hp_flush_reason reason); /* all collectors */

    /* The functions hp_probe_NAME of probe.h. */
    void (*become_rank)(void);
    void (*stop)(void);
    void (*report_end)(enum hp_ending ending, int code);
    void (*warn)(const char *text);

    void *(*resize)(void *block, size_t size); /* behind malloc and free; see heap.h */
    struct hp_setup *setup;
};

/* Each library in the program has its own pointer. libhprof's is final once the probe has started,
 * and the others get a copy of it when they are loaded. */
extern const struct hp_probe_api *hp_api;

#endif
