/* Blocks of events as files store them: compressed, and described by a row of `blocks`. */
#ifndef HP_MERGE_RUN_PACKED_BLOCK_H
#define HP_MERGE_RUN_PACKED_BLOCK_H

#include "runtime/format/rows.h"

#include <stdbool.h>
#include <stddef.h>

/* A compressed block: its event chunk and then its signature chunks, each after its size as a
 * uint32_t. free(items) releases it. */
struct hp_packed_block {
    uint8_t *items;
    size_t count, capacity;
};

/* Whether the row's counts and times are possible at all. */
bool hp_block_row_is_valid(const struct hp_block_row *row);

static inline uint32_t hp_block_signature_chunks(const struct hp_block_row *row)
{
    return (row->signature_count + HP_SIGNATURE_CHUNK_ROWS - 1) / HP_SIGNATURE_CHUNK_ROWS;
}

/* Takes the next chunk off the front of packed bytes. NULL if they are too few. */
const void *hp_block_next_chunk(const uint8_t **bytes, size_t *size, size_t *chunk_size);

bool hp_signature_is_valid(const struct hp_signature *signature, uint64_t path_count);

/* Where a run's blocks are kept. `fetch` is called from several threads at once. */
struct hp_block_source {
    bool (*fetch)(void *context, uint64_t block, struct hp_packed_block *packed);
    void *context;
};

#endif
