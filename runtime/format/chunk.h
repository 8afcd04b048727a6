/* HDF5's shuffle and deflate filters, done with libdeflate and outside HDF5's lock. */
#ifndef HP_FORMAT_CHUNK_H
#define HP_FORMAT_CHUNK_H

#include <stdbool.h>
#include <stddef.h>

/* Scratch space for one thread. */
struct hp_codec;

struct hp_codec *hp_codec_create(void);
void hp_codec_destroy(struct hp_codec *codec);

enum hp_compression {
    HP_COMPRESS_SMALL,
    HP_COMPRESS_QUICK_IF_REGULAR, /* where the rows repeat, and are small either way */
    HP_COMPRESS_QUICK,
};

/* Encodes `count` rows, padded with zeros to `chunk_rows`. The result is the codec's, and is valid
 * until its next use. */
const void *hp_chunk_encode(struct hp_codec *codec, const void *rows, size_t count, size_t row_size,
                            size_t chunk_rows, enum hp_compression compression, size_t *size);

/* Decodes the first `count` rows of a chunk. Returns -1 if it is damaged. */
int hp_chunk_decode(struct hp_codec *codec, const void *chunk, size_t size, size_t row_size,
                    size_t chunk_rows, void *rows, size_t count);

#endif
