/* The GPU tables of a rank file: `devices` and `gpu_events`.
 *
 * A file may lack them. `checks` counts their rows; in a file without that table, readers take the
 * rows that they can read, and ignore any that refers to a string or path beyond
 * the state's counts. */
#ifndef HP_FORMAT_GPU_ROWS_H
#define HP_FORMAT_GPU_ROWS_H

#include "runtime/format/row_macros.h"

#define HP_DEVICE_ROW_FIELDS(FIELD, row)                                                           \
    FIELD(row, uint64_t, memory_bytes, HP_IS_ANY)                                                  \
    FIELD(row, uint32_t, number, HP_IS_ANY) /* what this file's GPU events call it */              \
    FIELD(row, uint32_t, name, HP_IS_STRING)                                                       \
    /* 32 hex digits: the same for all ranks that share the device */                              \
    FIELD(row, uint32_t, uuid, HP_IS_STRING)                                                       \
    FIELD(row, uint32_t, multiprocessors, HP_IS_ANY)                                               \
    FIELD(row, uint32_t, capability_major, HP_IS_ANY)                                              \
    FIELD(row, uint32_t, capability_minor, HP_IS_ANY)
HP_DECLARE_ROW(hp_device_row, HP_DEVICE_ROW_FIELDS);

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
#define HP_GPU_ROW_FIELDS(FIELD, row)                                                              \
    FIELD(row, uint64_t, begin, HP_IS_ANY) /* ticks */                                             \
    FIELD(row, uint64_t, end, HP_IS_ANY)   /* ticks */                                             \
    /* ticks at which the launching call began; 0 if unknown */                                    \
    FIELD(row, uint64_t, launched, HP_IS_ANY)                                                      \
    FIELD(row, uint64_t, bytes, HP_IS_ANY)                                                         \
    FIELD(row, uint64_t, address, HP_IS_ANY)                                                       \
    FIELD(row, uint32_t, path, HP_IS_ANY) /* ends in an HP_FRAME_GPU */                            \
    /* a path through all that were open at the launch, or HP_NONE */                              \
    FIELD(row, uint32_t, region, HP_IS_ANY)                                                        \
    FIELD(row, uint32_t, device, HP_IS_ANY) /* HP_NONE if unknown */                               \
    FIELD(row, uint32_t, context, HP_IS_ANY)                                                       \
    FIELD(row, uint32_t, stream, HP_IS_ANY)                                                        \
    FIELD(row, uint32_t, graph, HP_IS_ANY) /* the CUDA graph that it is a node of, or 0 */         \
    FIELD(row, uint32_t[3], grid, HP_IS_ANY)                                                       \
    FIELD(row, uint32_t[3], block, HP_IS_ANY)                                                      \
    FIELD(row, uint32_t, static_shared_bytes, HP_IS_ANY)                                           \
    FIELD(row, uint32_t, dynamic_shared_bytes, HP_IS_ANY)                                          \
    FIELD(row, uint32_t, local_bytes_per_thread, HP_IS_ANY)                                        \
    FIELD(row, uint16_t, registers, HP_IS_ANY) /* of each thread */                                \
    FIELD(row, uint16_t, flags, HP_IS_ANY)                                                         \
    FIELD(row, uint32_t, kind, HP_IS_ANY)                                                          \
    FIELD(row, uint32_t, direction, HP_IS_ANY)
HP_DECLARE_ROW(hp_gpu_row, HP_GPU_ROW_FIELDS);

#endif
