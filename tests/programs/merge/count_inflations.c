/* To preload: says at exit how many chunks of events the process inflated. With SLOW_START set, the
 * first takes a third of a second. */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum {
    EVENT_CHUNK_BYTES = 8192 * 10
};

static _Atomic long inflations;

int libdeflate_zlib_decompress(void *decompressor, const void *in, size_t in_size, void *out,
                               size_t out_size, size_t *actual)
{
    int (*real)(void *, const void *, size_t, void *, size_t, size_t *) =
        dlsym(RTLD_NEXT, "libdeflate_zlib_decompress");
    if (out_size == EVENT_CHUNK_BYTES && inflations++ == 0 && getenv("SLOW_START"))
        usleep(333333);
    return real(decompressor, in, in_size, out, out_size, actual);
}

static __attribute__((destructor)) void report(void)
{
    fprintf(stderr, "inflations %ld\n", inflations);
}
