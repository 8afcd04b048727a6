/* Buffered text for a destination of kind HP_TO_STREAM, gzipped if its name says so. Failures are
 * kept in the destination. */
#ifndef HP_ANALYSIS_EXPORT_STREAM_H
#define HP_ANALYSIS_EXPORT_STREAM_H

#include "analysis/export/destination.h"

#include <stdint.h>
#include <stdio.h>
#include <string.h>

struct hp_text_stream {
    struct hp_destination *destination;
    struct z_stream_s *gzip; /* or NULL */
    char *buffer;
    size_t used;
};

int hp_text_stream_init(struct hp_text_stream *stream, struct hp_destination *destination,
                        struct hp_error *err);

/* Writes what is left. */
void hp_text_stream_deinit(struct hp_text_stream *stream);

/* An unbuffered FILE that writes to the stream. The caller closes it before the stream ends. */
FILE *hp_text_stream_file(struct hp_text_stream *stream);

void hp_put_bytes(struct hp_text_stream *stream, const char *bytes, size_t size);
void hp_put_count(struct hp_text_stream *stream, uint64_t count);

static inline void hp_put(struct hp_text_stream *stream, const char *text)
{
    hp_put_bytes(stream, text, strlen(text));
}

#endif
