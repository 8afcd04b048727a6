/* Decodes a chunk that is nearly all padding, in time that follows its rows and not its size. */
#ifndef HP_FORMAT_SPARSE_INFLATE_H
#define HP_FORMAT_SPARSE_INFLATE_H

#include <stdbool.h>
#include <stddef.h>

/* The arguments are those of hp_chunk_decode, and any bytes are accepted. False, with `rows`
 * undefined, if the chunk is damaged, has other than zeros after `count` rows, or is too full for
 * this method to pay. */
bool hp_sparse_inflate(const void *chunk, size_t size, size_t row_size, size_t chunk_rows,
                       void *rows, size_t count);

#endif
