/* Blocks of events: from their compressed chunks to rows that have been checked. */
#ifndef HP_MERGE_TRACE_BLOCK_H
#define HP_MERGE_TRACE_BLOCK_H

#include "merge/run/packed_block.h"
#include "merge/run/run.h"
#include "runtime/format/chunk.h"

/* All zeros is empty, and its storage is reused from block to block. */
struct hp_block {
    HP_ARRAY(struct hp_event_row) events;
    HP_ARRAY(struct hp_signature) signatures;
};

void hp_block_deinit(struct hp_block *block);

/* Accepts any bytes and any row, and touches nothing but `codec` and `block`. On success every
 * signature number, kind and operation is in range, every path is below `path_count` where its
 * kind needs one, and the events end exactly at the row's end. Returns -1 otherwise. */
int hp_block_decode(struct hp_codec *codec, const struct hp_block_row *row, const uint8_t *bytes,
                    size_t size, uint64_t path_count, struct hp_block *block);

/* Inflates one chunk of GPU events into HP_GPU_CHUNK_ROWS rows, unchecked. -1 if it is damaged. */
int hp_block_decode_gpu(struct hp_codec *codec, const struct hp_packed_block *packed,
                        struct hp_gpu_row *rows);

/* Where a call of a decoded block ends. */
static inline uint64_t hp_block_call_end(const struct hp_block_row *row, uint64_t begin,
                                         uint32_t length)
{
    return length == HP_LENGTH_TO_END ? row->end : begin + length;
}

/* One thread's means to read blocks. */
struct hp_block_reader {
    const struct hp_run *run;
    struct hp_block_source source;
    struct hp_codec *codec;
    struct hp_packed_block packed;
};

void hp_block_reader_init(struct hp_block_reader *reader, const struct hp_run *run,
                          struct hp_block_source source);
void hp_block_reader_deinit(struct hp_block_reader *reader);

/* Reads row `number` of the run's blocks, which belongs to `rank`. -1 if it is damaged. */
int hp_block_read(struct hp_block_reader *reader, const struct hp_rank_row *rank, uint64_t number,
                  struct hp_block *block);

/* A rank's blocks by thread: those of thread t are numbers[starts[t]] to numbers[starts[t + 1]],
 * in time order. */
struct hp_block_order {
    uint64_t *numbers;
    size_t *starts;
};

void hp_block_order_init(struct hp_block_order *order, const struct hp_run *run,
                         const struct hp_rank_row *rank);
void hp_block_order_deinit(struct hp_block_order *order);

#endif
