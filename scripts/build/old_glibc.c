/* Functions that glibc 2.17 lacks, for code that is linked against it; see old_glibc.py. Most are
 * what newer headers turn an old call into. All are hidden, and safe wherever glibc's own are. */

/* No header is included that declares these functions, since that might rename them. */
#include <linux/errno.h>
#include <linux/fcntl.h>
#include <stdarg.h>
#include <stddef.h>
#include <sys/syscall.h>

/* NOLINTBEGIN(bugprone-reserved-identifier, cert-dcl37-c, cert-dcl51-cpp) */
#define WEAK __attribute__((weak))
#define ALIAS(name, target) __typeof__(target)(name) __attribute__((weak, alias(#target)))

long syscall(long number, ...);

/* ---- System calls. On 64-bit Linux the kernel's structures are glibc's. ---------------------- */

WEAK int fstatat(int folder, const char *path, void *status, int flags)
{
    return (int)syscall(SYS_newfstatat, folder, path, status, flags);
}

WEAK int stat(const char *path, void *status)
{
    return fstatat(AT_FDCWD, path, status, 0);
}

WEAK int lstat(const char *path, void *status)
{
    return fstatat(AT_FDCWD, path, status, AT_SYMLINK_NOFOLLOW);
}

WEAK int fstat(int fd, void *status)
{
    return (int)syscall(SYS_fstat, fd, status);
}

ALIAS(fstatat64, fstatat);
ALIAS(stat64, stat);
ALIAS(lstat64, lstat);
ALIAS(fstat64, fstat);

WEAK int statx(int folder, const char *path, int flags, unsigned mask, void *status)
{
    return (int)syscall(SYS_statx, folder, path, flags, mask, status);
}

WEAK int memfd_create(const char *name, unsigned flags)
{
    return (int)syscall(SYS_memfd_create, name, flags);
}

WEAK long getrandom(void *buffer, size_t size, unsigned flags)
{
    return syscall(SYS_getrandom, buffer, size, flags);
}

WEAK int gettid(void)
{
    return (int)syscall(SYS_gettid);
}

/* ---- Other names for older functions -------------------------------------------------------- */

void *realloc(void *block, size_t size);

WEAK void *reallocarray(void *block, size_t count, size_t size)
{
    size_t total;
    return realloc(block, __builtin_mul_overflow(count, size, &total) ? (size_t)-1 : total);
}

int fcntl(int fd, int command, ...);

WEAK int fcntl64(int fd, int command, void *argument)
{
    return fcntl(fd, command, argument);
}

extern void *__dso_handle __attribute__((visibility("hidden")));
WEAK int __register_atfork(void (*before)(void), void (*parent)(void), void (*child)(void),
                           void *library);

/* glibc links its own into each library, and that would call a function that musl lacks. */
WEAK int pthread_atfork(void (*before)(void), void (*parent)(void), void (*child)(void))
{
    return __register_atfork ? __register_atfork(before, parent, child, __dso_handle) : ENOSYS;
}

/* ---- From glibc 2.38 on, _GNU_SOURCE chooses C23's parsers, which also read "0b101". --------- */

#define C23_PARSER(type, name)                                                                     \
    type name(const char *text, char **end, int base);                                             \
    WEAK type __isoc23_##name(const char *text, char **end, int base)                              \
    {                                                                                              \
        return name(text, end, base);                                                              \
    }
C23_PARSER(long, strtol)
C23_PARSER(unsigned long, strtoul)
C23_PARSER(long long, strtoll)
C23_PARSER(unsigned long long, strtoull)
C23_PARSER(long, strtoimax)
C23_PARSER(unsigned long, strtoumax)

#define C23_SCANNER(name)                                                                          \
    int __isoc99_v##name(const void *source, const char *format, va_list arguments);               \
    WEAK int __isoc23_##name(const void *source, const char *format, ...)                          \
    {                                                                                              \
        va_list arguments;                                                                         \
        va_start(arguments, format);                                                               \
        int count = __isoc99_v##name(source, format, arguments);                                   \
        va_end(arguments);                                                                         \
        return count;                                                                              \
    }
C23_SCANNER(sscanf)
C23_SCANNER(fscanf)
/* NOLINTEND(bugprone-reserved-identifier, cert-dcl37-c, cert-dcl51-cpp) */
