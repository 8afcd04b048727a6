/* What the wrappers of the C library's functions share. They may be called before the probe has
 * started, from any signal handler and by hprof itself, and then only pass the call on. */
#ifndef HP_COLLECTORS_OS_WRAPPER_H
#define HP_COLLECTORS_OS_WRAPPER_H

#include "runtime/probe/call_statistics.h"
#include "runtime/probe/versions.h"

#include <sys/types.h>

enum {
    HP_NO_FILE = -1,
    HP_DESCRIPTOR_CLASSES = 4096
};

/* Changes whenever a descriptor with that remainder may have come to mean another file. */
extern _Atomic uint32_t hp_descriptor_generations[HP_DESCRIPTOR_CLASSES];

void hp_os_forget_descriptor(int fd);
struct hp_call_statistics *hp_os_introduce_file(struct hp_thread *thread, int fd);

static inline uint32_t hp_os_file_slot(int fd)
{
    return HP_FIRST_FILE_SLOT + (uint32_t)fd % HP_FILE_SLOTS;
}

static inline uint64_t hp_os_file_key(int fd)
{
    const _Atomic uint32_t *generation = &hp_descriptor_generations[fd % HP_DESCRIPTOR_CLASSES];
    return (uint64_t)atomic_load_explicit(generation, memory_order_relaxed) << 32 | (fd + 1u);
}

/* The statistics of the file that `fd` is open on, if the thread has used it before; else NULL. */
static inline struct hp_call_statistics *hp_os_known_file(struct hp_thread *thread, int fd)
{
    bool known = fd >= 0 && thread->buffer->slot_keys[hp_os_file_slot(fd)] == hp_os_file_key(fd);
    return known ? &hp_thread_statistics_of(thread)->slots[hp_os_file_slot(fd)] : NULL;
}

static inline struct hp_call_statistics *hp_os_file(struct hp_thread *thread, int fd)
{
    struct hp_call_statistics *statistics = hp_os_known_file(thread, fd);
    return statistics || fd < 0 ? statistics : hp_os_introduce_file(thread, fd);
}

/* What a call did. */
struct hp_os_outcome {
    uint64_t read, written;
};

#define HP_NO_BYTES ((struct hp_os_outcome){0})

/* A negative count is a failure. */
static inline struct hp_os_outcome hp_os_read(ssize_t bytes)
{
    return (struct hp_os_outcome){.read = bytes > 0 ? (uint64_t)bytes : 0};
}

static inline struct hp_os_outcome hp_os_wrote(ssize_t bytes)
{
    return (struct hp_os_outcome){.written = bytes > 0 ? (uint64_t)bytes : 0};
}

struct hp_os_call {
    struct hp_summed_function *function; /* NULL if the call is not counted */
    struct hp_call_statistics *file;     /* or NULL */
    struct hp_call_site site;
    uint64_t begin;
    int fd; /* or HP_NO_FILE */
};

/* `code` is the real function. Once a call has begun, it need not end. */
void hp_os_begin_summed(struct hp_os_call *call, struct hp_summed_function *function,
                        const void *code, int fd);
void hp_os_end_summed(const struct hp_os_call *call, struct hp_os_outcome outcome);

static inline void hp_os_begin(struct hp_os_call *call, struct hp_summed_function *function,
                               const void *code, int fd, struct hp_call_site site)
{
    call->function = NULL;
    call->site = site;
    if (hp_self.sums_os_calls && !hp_self.busy)
        hp_os_begin_summed(call, function, code, fd);
}

static inline void hp_os_end(const struct hp_os_call *call, struct hp_os_outcome outcome)
{
    if (call->function)
        hp_os_end_summed(call, outcome);
}

/* Ends a call that has opened `fd`, or failed to with -1. */
void hp_os_end_opening(struct hp_os_call *call, int fd);

/* Begins a call that closes `fd`. Forget the descriptor again afterwards. */
void hp_os_begin_closing(struct hp_os_call *call, struct hp_summed_function *function,
                         const void *code, int fd, struct hp_call_site site);

/* Counts a call that did not wait and takes less time than reading the clock would. */
static inline void hp_os_count(struct hp_summed_function *function, int fd,
                               struct hp_os_outcome outcome)
{
    struct hp_thread *thread = &hp_self;
    struct hp_call_statistics *statistics =
        thread->sums_os_calls ? hp_statistics_of_function(thread, function) : NULL;
    if (!statistics ||
        atomic_load_explicit(&hp_thread_statistics_of(thread)->suspended, memory_order_relaxed))
        return;
    statistics->calls++;
    statistics->min_ticks = 0;
    statistics->read += outcome.read;
    statistics->written += outcome.written;
    struct hp_call_statistics *file = hp_os_file(thread, fd);
    if (file) {
        file->calls++;
        file->read += outcome.read;
        file->written += outcome.written;
    }
}

/* Begins the definition of the wrapper of `symbol`. */
#define HP_OS_FUNCTION(type, symbol, parameters)                                                   \
    HP_VERSIONED(HP_GLIBC_VERSIONS, type, symbol, parameters)

/* As HP_NEXT, but the system's headers need not know the function. */
#define HP_OS_NEXT(symbol)                                                                         \
    __extension__({                                                                                \
        static void *_Atomic next_;                                                                \
        (__typeof__(&hp_wrap_##symbol))hp_probe_next(&next_, #symbol, HP_ANY_GLIBC);               \
    })

/* Declares `summed`, under the name that the user knows, and `real`. */
#define HP_OS_LOCALS(name, symbol)                                                                 \
    static struct hp_summed_function summed = {.callee = {#name, HP_FRAME_OS, false},              \
                                               .on_pipe = {#name HP_ON_PIPE, HP_FRAME_OS, false}}; \
    __typeof__(&hp_wrap_##symbol) real = HP_OS_NEXT(symbol)

/* A whole wrapper. `fd` is the file that the call counts for, and `outcome` may use `result`. */
#define HP_OS_WRAPPER(type, name, symbol, parameters, arguments, fd, outcome)                      \
    HP_OS_FUNCTION(type, symbol, parameters)                                                       \
    {                                                                                              \
        HP_OS_LOCALS(name, symbol);                                                                \
        struct hp_os_call call;                                                                    \
        hp_os_begin(&call, &summed, real, fd, HP_CALL_SITE());                                     \
        type result = real arguments;                                                              \
        if (call.function)                                                                         \
            hp_os_end_summed(&call, outcome);                                                      \
        return result;                                                                             \
    }

/* One that moves no bytes and uses no file. */
#define HP_OS_PLAIN(type, name, parameters, arguments)                                             \
    HP_OS_WRAPPER(type, name, name, parameters, arguments, HP_NO_FILE, HP_NO_BYTES)

#endif
