#include "analysis/export/stream.h"

#include "runtime/base/memory.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#ifdef HP_HAVE_ZLIB
#include <zlib.h>
#endif

enum {
    BUFFER_BYTES = 128 * 1024,
    MAX_DIGITS = 20
};

static void write_all(struct hp_destination *destination, const void *bytes, size_t size)
{
    for (size_t done = 0; done < size && !destination->cause;) {
        ssize_t written = write(destination->fd, (const char *)bytes + done, size - done);
        if (written > 0)
            done += (size_t)written;
        else if (!written || errno != EINTR)
            hp_destination_fail(destination, written ? errno : EIO);
    }
}

#ifdef HP_HAVE_ZLIB
/* libdeflate cannot stream, and browsers refuse a file of several gzip members. */
static int begin_gzip(struct hp_text_stream *stream, struct hp_error *err)
{
    enum {
        LEVEL = 3, /* the last of the quick ones */
        GZIP_WINDOW_BITS = MAX_WBITS + 16
    };
    (void)err;
    stream->gzip = hp_alloc(1, sizeof *stream->gzip);
    if (deflateInit2(stream->gzip, LEVEL, Z_DEFLATED, GZIP_WINDOW_BITS, MAX_MEM_LEVEL,
                     Z_DEFAULT_STRATEGY) != Z_OK)
        hp_out_of_memory();
    return 0;
}

static void write_gzipped(struct hp_text_stream *stream, bool last)
{
    unsigned char packed[BUFFER_BYTES / 4];
    stream->gzip->next_in = (unsigned char *)stream->buffer;
    stream->gzip->avail_in = (unsigned)stream->used;
    do {
        stream->gzip->next_out = packed;
        stream->gzip->avail_out = sizeof packed;
        deflate(stream->gzip, last ? Z_FINISH : Z_NO_FLUSH);
        write_all(stream->destination, packed, sizeof packed - stream->gzip->avail_out);
    } while (!stream->gzip->avail_out);
    if (last)
        deflateEnd(stream->gzip);
}
#else
static int begin_gzip(struct hp_text_stream *stream, struct hp_error *err)
{
    (void)stream;
    return hp_fail(err, "this hprof was built without zlib; install zlib1g-dev and build it again, "
                        "or use '-o - | gzip'");
}

static void write_gzipped(struct hp_text_stream *stream, bool last)
{
    (void)stream;
    (void)last;
}
#endif

static void flush(struct hp_text_stream *stream, bool last)
{
    if (stream->gzip)
        write_gzipped(stream, last);
    else
        write_all(stream->destination, stream->buffer, stream->used);
    stream->used = 0;
}

int hp_text_stream_init(struct hp_text_stream *stream, struct hp_destination *destination,
                        struct hp_error *err)
{
    *stream = (struct hp_text_stream){.destination = destination};
    if (destination->gzip && begin_gzip(stream, err) < 0)
        return -1;
    stream->buffer = hp_alloc(BUFFER_BYTES, 1);
    return 0;
}

void hp_text_stream_deinit(struct hp_text_stream *stream)
{
    flush(stream, true);
    free(stream->gzip);
    free(stream->buffer);
}

void hp_put_bytes(struct hp_text_stream *stream, const char *bytes, size_t size)
{
    while (size) {
        size_t part = HP_MIN(size, BUFFER_BYTES - stream->used);
        memcpy(stream->buffer + stream->used, bytes, part);
        stream->used += part;
        bytes += part;
        size -= part;
        if (stream->used == BUFFER_BYTES)
            flush(stream, false);
    }
}

static ssize_t write_from_file(void *stream, const char *bytes, size_t size)
{
    hp_put_bytes(stream, bytes, size);
    return (ssize_t)size;
}

FILE *hp_text_stream_file(struct hp_text_stream *stream)
{
    FILE *file = fopencookie(stream, "w", (cookie_io_functions_t){.write = write_from_file});
    if (!file)
        hp_out_of_memory();
    setvbuf(file, NULL, _IONBF, 0);
    return file;
}

void hp_put_count(struct hp_text_stream *stream, uint64_t count)
{
    char digits[MAX_DIGITS];
    size_t first = sizeof digits;
    do
        digits[--first] = (char)('0' + count % 10);
    while (count /= 10);
    hp_put_bytes(stream, digits + first, sizeof digits - first);
}
