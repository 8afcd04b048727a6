/* The processes that merge a run together. Only hprof-merge-mpi has more than one, and only it
 * knows that MPI joins them. Stages use merge/parallel/pool.h instead of this. */
#ifndef HP_MERGE_PARALLEL_TRANSPORT_H
#define HP_MERGE_PARALLEL_TRANSPORT_H

#include <stddef.h>
#include <stdint.h>

/* free(items) releases it. */
struct hp_bytes {
    char *items;
    size_t count, capacity;
};

enum hp_reduction {
    HP_REDUCE_MINIMUM,
    HP_REDUCE_SUM
};

/* The calls are collective, come from the process's first thread, and accept any size. */
struct hp_transport {
    unsigned index, count; /* process 0 is the root */
    unsigned cores;        /* this process's fair share of its node's; 0: all that it may use */
    /* Sends out[p] to process p, and replaces in[p] with what p sent. Both skip the caller. */
    void (*exchange)(const struct hp_bytes *out, struct hp_bytes *in);
    void (*reduce)(int64_t *values, size_t count, enum hp_reduction how);
    void (*broadcast)(void *bytes, size_t size, unsigned from);
    void (*leave)(void); /* the last call */
};

/* `transport` must last until it is left. */
void hp_transport_join(const struct hp_transport *transport);

/* Collective. Afterwards this process is on its own again. */
void hp_transport_leave(void);

/* Never NULL. With a count of 1, the calls may be missing. */
const struct hp_transport *hp_transport(void);

/* Every record in these buffers starts at a multiple of 8 bytes. */
void hp_bytes_put(struct hp_bytes *bytes, const void *record, size_t size);

/* Returns the record at *at, and moves *at past it. */
const void *hp_bytes_take(const struct hp_bytes *bytes, size_t *at, size_t size);

/* The same for a number, and for bytes that follow their size. */
void hp_bytes_put_number(struct hp_bytes *bytes, uint64_t number);
uint64_t hp_bytes_take_number(const struct hp_bytes *bytes, size_t *at);
void hp_bytes_put_sized(struct hp_bytes *bytes, const void *record, size_t size);
const void *hp_bytes_take_sized(const struct hp_bytes *bytes, size_t *at, size_t *size);

/* One empty buffer for each process. */
struct hp_bytes *hp_transport_buffers(void);
void hp_transport_free_buffers(struct hp_bytes *buffers);

#endif
