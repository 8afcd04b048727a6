/* The GPU tables of a rank file: `devices` and `gpu_events`.
 *
 * A file may lack them. `checks` counts their rows; in a file without that table, readers take the
 * rows that they can read, and ignore any that refers to a string or path beyond the state's
 * counts. */
#ifndef HP_FORMAT_GPU_ROWS_H
#define HP_FORMAT_GPU_ROWS_H

#include <stdint.h>

struct hp_device_row {
    uint64_t memory_bytes;
    uint32_t number; /* what this file's GPU events call it */
    uint32_t name;   /* string */
    uint32_t uuid;   /* string of 32 hex digits: the same for all ranks that share the device */
    uint32_t multiprocessors;
    uint32_t capability_major, capability_minor;
};

enum hp_gpu_kind {
    HP_GPU_PADDING, /* fills the rest of a chunk */
    HP_GPU_KERNEL,
    HP_GPU_COPY,      /* bytes, direction */
    HP_GPU_MEMSET,    /* bytes */
    HP_GPU_SYNC,      /* a wait for a stream, event or context; the device is not busy with it */
    HP_GPU_MIGRATION, /* of unified memory: bytes, direction */
    HP_GPU_FAULT,     /* in unified memory: `bytes` is how many; direction says who needed it */
    HP_GPU_ALLOCATE,  /* bytes, address; it ends where it begins */
    HP_GPU_FREE,      /* likewise */
    HP_GPU_LOST,      /* `bytes` is how many records never came; it has no times or path */
    HP_GPU_KINDS
};

enum hp_gpu_direction {
    HP_GPU_NO_DIRECTION,
    HP_GPU_TO_DEVICE,
    HP_GPU_TO_HOST,
    HP_GPU_WITHIN_DEVICE,
    HP_GPU_BETWEEN_DEVICES,
    HP_GPU_WITHIN_HOST,
    HP_GPU_DIRECTIONS
};

enum hp_gpu_flag {
    /* The memory of a copy's host end, or of an allocation. None of them: device memory. */
    HP_GPU_PAGEABLE = 1 << 0,
    HP_GPU_PINNED = 1 << 1,
    HP_GPU_MANAGED = 1 << 2,
    HP_GPU_ASYNC = 1 << 3,   /* the copy's call did not wait for it */
    HP_GPU_UNTIMED = 1 << 4, /* it counts, but CUPTI gave no valid times: begin and end are 0 */
    HP_GPU_SHIFTED = 1 << 5, /* CUPTI put it before its launch, so it was moved to begin there */
    HP_GPU_CUT_OFF =
        1 << 6, /* of HP_GPU_LOST: the recording of CUDA ended, and the program ran on */
    HP_GPU_DISTURBED = 1 << 7, /* --gpu-metrics ran the kernel alone, and perhaps several times */
};

enum {
    HP_GPU_CHUNK_ROWS = 512
};

/* Rows are in no order. Chunks are padded with zeros, shuffled, deflated and written once. */
struct hp_gpu_row {
    uint64_t begin, end; /* ticks */
    uint64_t launched;   /* ticks at which the launching call began; 0 if unknown */
    uint64_t bytes, address;
    uint32_t path;   /* ends in an HP_FRAME_GPU */
    uint32_t region; /* a path through all that were open at the launch, or HP_NONE */
    uint32_t device; /* HP_NONE if unknown */
    uint32_t context, stream;
    uint32_t graph; /* the CUDA graph that it is a node of, or 0 */
    uint32_t grid[3], block[3];
    uint32_t static_shared_bytes, dynamic_shared_bytes, local_bytes_per_thread;
    uint16_t registers; /* of each thread */
    uint16_t flags;
    uint32_t kind, direction;
};

#endif
