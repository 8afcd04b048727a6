/* An allocator that aborts if it is used before main. Link with --wrap=main. */
#include <stdbool.h>
#include <stdlib.h>

/* NOLINTBEGIN(bugprone-reserved-identifier, cert-dcl37-c, cert-dcl51-cpp) */
void *__libc_malloc(size_t size);
void *__libc_calloc(size_t count, size_t size);
int __real_main(int argc, char **argv);

static bool is_ready;

void *malloc(size_t size)
{
    if (!is_ready)
        abort();
    return __libc_malloc(size);
}

void *calloc(size_t count, size_t size)
{
    if (!is_ready)
        abort();
    return __libc_calloc(count, size);
}

int __wrap_main(int argc, char **argv)
{
    is_ready = true;
    return __real_main(argc, argv);
}
/* NOLINTEND(bugprone-reserved-identifier, cert-dcl37-c, cert-dcl51-cpp) */
