/* To preload: says at exit how many chunks the process inflated. */
#include <dlfcn.h>
#include <stdio.h>

static _Atomic long inflations;

int libdeflate_zlib_decompress(void *decompressor, const void *in, size_t in_size, void *out,
                               size_t out_size, size_t *actual)
{
    int (*real)(void *, const void *, size_t, void *, size_t, size_t *) =
        dlsym(RTLD_NEXT, "libdeflate_zlib_decompress");
    inflations++;
    return real(decompressor, in, in_size, out, out_size, actual);
}

static __attribute__((destructor)) void report(void)
{
    fprintf(stderr, "inflations %ld\n", inflations);
}
