#include "merge/run/packed_block.h"

#include "merge/run/clock_map.h"

#include <string.h>

bool hp_block_row_is_valid(const struct hp_block_row *row)
{
    return row->begin <= row->end && row->end <= (uint64_t)HP_TIME_LIMIT &&
           row->event_count <= HP_EVENT_CHUNK_ROWS && row->signature_count > 0 &&
           row->signature_count <= row->event_count;
}

const void *hp_block_next_chunk(const uint8_t **bytes, size_t *size, size_t *chunk_size)
{
    uint32_t length;
    if (*size < sizeof length)
        return NULL;
    memcpy(&length, *bytes, sizeof length);
    if (*size - sizeof length < length)
        return NULL;
    const uint8_t *chunk = *bytes + sizeof length;
    *bytes = chunk + length;
    *size -= sizeof length + length;
    *chunk_size = length;
    return chunk;
}

bool hp_signature_is_valid(const struct hp_signature *signature, uint64_t path_count)
{
    bool needs_path = signature->kind == HP_EVENT_CALL || signature->kind == HP_EVENT_MORE ||
                      signature->kind == HP_EVENT_SAMPLE;
    return signature->kind < HP_EVENT_KINDS && signature->op < HP_OP_COUNT &&
           signature->peer >= HP_PEER_FOREIGN && (!needs_path || signature->path < path_count);
}
