/* Wrappers of the calls on descriptors and paths. A name with "64" or "_chk" is what large-file
 * support or _FORTIFY_SOURCE makes of the plain one, and is shown as that. */
#include "runtime/collectors/os/wrapper.h"

#include "runtime/probe/descriptors.h"

#include <stdarg.h>
#include <unistd.h>

#define OPENS(name, symbol, parameters, arguments)                                                 \
    HP_OS_FUNCTION(int, symbol, parameters)                                                        \
    {                                                                                              \
        HP_OS_LOCALS(name, symbol);                                                                \
        struct hp_os_call call;                                                                    \
        hp_os_begin(&call, &summed, real, HP_NO_FILE, HP_CALL_SITE());                             \
        int fd = real arguments;                                                                   \
        hp_os_end_opening(&call, fd);                                                              \
        return fd;                                                                                 \
    }

/* The one argument that may follow `last`. Where there is none, what lies in its register is passed
 * on, and the real function ignores it. */
#define OPTIONAL(last)                                                                             \
    __extension__({                                                                                \
        va_list rest;                                                                              \
        va_start(rest, last);                                                                      \
        void *word = va_arg(rest, void *);                                                         \
        va_end(rest);                                                                              \
        word;                                                                                      \
    })

#define READS(name, symbol, parameters, arguments)                                                 \
    HP_OS_WRAPPER(ssize_t, name, symbol, parameters, arguments, fd, hp_os_read(result))
#define WRITES(name, symbol, parameters, arguments)                                                \
    HP_OS_WRAPPER(ssize_t, name, symbol, parameters, arguments, fd, hp_os_wrote(result))
#define USES(type, name, symbol, parameters, arguments)                                            \
    HP_OS_WRAPPER(type, name, symbol, parameters, arguments, fd, HP_NO_BYTES)
#define NAMES(name, symbol, parameters, arguments)                                                 \
    HP_OS_WRAPPER(int, name, symbol, parameters, arguments, HP_NO_FILE, HP_NO_BYTES)

/* clang-format off */
OPENS(open, open, (const char *path, int flags, ...), (path, flags, OPTIONAL(flags)))
OPENS(open, open64, (const char *path, int flags, ...), (path, flags, OPTIONAL(flags)))
OPENS(open, __open_2, (const char *path, int flags), (path, flags))
OPENS(open, __open64_2, (const char *path, int flags), (path, flags))
OPENS(openat, openat, (int at, const char *path, int flags, ...), (at, path, flags, OPTIONAL(flags)))
OPENS(openat, openat64, (int at, const char *path, int flags, ...),
      (at, path, flags, OPTIONAL(flags)))
OPENS(openat, __openat_2, (int at, const char *path, int flags), (at, path, flags))
OPENS(openat, __openat64_2, (int at, const char *path, int flags), (at, path, flags))
OPENS(creat, creat, (const char *path, mode_t mode), (path, mode))
OPENS(creat, creat64, (const char *path, mode_t mode), (path, mode))

READS(read, read, (int fd, void *to, size_t size), (fd, to, size))
READS(read, __read_chk, (int fd, void *to, size_t size, size_t room), (fd, to, size, room))
READS(pread, pread, (int fd, void *to, size_t size, off_t at), (fd, to, size, at))
READS(pread, pread64, (int fd, void *to, size_t size, off_t at), (fd, to, size, at))
READS(pread, __pread_chk, (int fd, void *to, size_t size, off_t at, size_t room),
      (fd, to, size, at, room))
READS(pread, __pread64_chk, (int fd, void *to, size_t size, off_t at, size_t room),
      (fd, to, size, at, room))
READS(readv, readv, (int fd, const void *parts, int count), (fd, parts, count))
READS(preadv, preadv, (int fd, const void *parts, int count, off_t at), (fd, parts, count, at))
READS(preadv, preadv64, (int fd, const void *parts, int count, off_t at), (fd, parts, count, at))
READS(preadv2, preadv2, (int fd, const void *parts, int count, off_t at, int flags),
      (fd, parts, count, at, flags))
READS(preadv2, preadv64v2, (int fd, const void *parts, int count, off_t at, int flags),
      (fd, parts, count, at, flags))

WRITES(write, write, (int fd, const void *from, size_t size), (fd, from, size))
WRITES(pwrite, pwrite, (int fd, const void *from, size_t size, off_t at), (fd, from, size, at))
WRITES(pwrite, pwrite64, (int fd, const void *from, size_t size, off_t at), (fd, from, size, at))
WRITES(writev, writev, (int fd, const void *parts, int count), (fd, parts, count))
WRITES(pwritev, pwritev, (int fd, const void *parts, int count, off_t at), (fd, parts, count, at))
WRITES(pwritev, pwritev64, (int fd, const void *parts, int count, off_t at), (fd, parts, count, at))
WRITES(pwritev2, pwritev2, (int fd, const void *parts, int count, off_t at, int flags),
       (fd, parts, count, at, flags))
WRITES(pwritev2, pwritev64v2, (int fd, const void *parts, int count, off_t at, int flags),
       (fd, parts, count, at, flags))
WRITES(sendfile, sendfile, (int fd, int from, off_t *at, size_t size), (fd, from, at, size))
WRITES(sendfile, sendfile64, (int fd, int from, off_t *at, size_t size), (fd, from, at, size))
WRITES(copy_file_range, copy_file_range,
       (int from, off_t *from_at, int fd, off_t *at, size_t size, unsigned flags),
       (from, from_at, fd, at, size, flags))

USES(off_t, lseek, lseek, (int fd, off_t to, int whence), (fd, to, whence))
USES(off_t, lseek, lseek64, (int fd, off_t to, int whence), (fd, to, whence))
USES(int, fsync, fsync, (int fd), (fd))
USES(int, fdatasync, fdatasync, (int fd), (fd))
USES(int, ftruncate, ftruncate, (int fd, off_t size), (fd, size))
USES(int, ftruncate, ftruncate64, (int fd, off_t size), (fd, size))
USES(int, posix_fallocate, posix_fallocate, (int fd, off_t at, off_t size), (fd, at, size))
USES(int, posix_fallocate, posix_fallocate64, (int fd, off_t at, off_t size), (fd, at, size))
USES(int, flock, flock, (int fd, int how), (fd, how))
USES(int, lockf, lockf, (int fd, int how, off_t size), (fd, how, size))
USES(int, lockf, lockf64, (int fd, int how, off_t size), (fd, how, size))

NAMES(fcntl, fcntl, (int fd, int command, ...), (fd, command, OPTIONAL(command)))
NAMES(fcntl, fcntl64, (int fd, int command, ...), (fd, command, OPTIONAL(command)))
NAMES(ioctl, ioctl, (int fd, unsigned long request, ...), (fd, request, OPTIONAL(request)))
NAMES(unlink, unlink, (const char *path), (path))
NAMES(rename, rename, (const char *from, const char *to), (from, to))
NAMES(mkdir, mkdir, (const char *path, mode_t mode), (path, mode))
NAMES(msync, msync, (void *address, size_t size, int flags), (address, size, flags))
NAMES(stat, stat, (const char *path, void *status), (path, status))
NAMES(stat, stat64, (const char *path, void *status), (path, status))
NAMES(lstat, lstat, (const char *path, void *status), (path, status))
NAMES(lstat, lstat64, (const char *path, void *status), (path, status))
/* clang-format on */

HP_OS_FUNCTION(int, close, (int fd))
{
    HP_OS_LOCALS(close, close);
    struct hp_os_call call;
    hp_os_begin_closing(&call, &summed, real, fd, HP_CALL_SITE());
    hp_descriptors_begin(HP_DESCRIPTOR_REPLACED);
    int status = real(fd);
    hp_descriptors_end(HP_DESCRIPTOR_REPLACED);
    hp_os_forget_descriptor(fd);
    hp_os_end(&call, HP_NO_BYTES);
    return status;
}

/* The rest are not counted. They only change what a descriptor means. */
#define REPLACES(symbol, parameters, arguments)                                                    \
    HP_OS_FUNCTION(int, symbol, parameters)                                                        \
    {                                                                                              \
        __typeof__(&hp_wrap_##symbol) real = HP_OS_NEXT(symbol);                                   \
        hp_descriptors_begin(HP_DESCRIPTOR_REPLACED);                                              \
        int fd = real arguments;                                                                   \
        hp_descriptors_end(HP_DESCRIPTOR_REPLACED);                                                \
        hp_os_forget_descriptor(fd);                                                               \
        return fd;                                                                                 \
    }

/* clang-format off */
REPLACES(dup, (int from), (from))
REPLACES(dup2, (int from, int to), (from, to))
REPLACES(dup3, (int from, int to, int flags), (from, to, flags))
/* clang-format on */

static void forget_all_descriptors(void)
{
    for (int fd = 0; fd < HP_DESCRIPTOR_CLASSES; fd++)
        hp_os_forget_descriptor(fd);
}

HP_OS_FUNCTION(int, close_range, (unsigned first, unsigned last, int flags))
{
    hp_descriptors_begin(HP_DESCRIPTOR_REPLACED);
    int status = HP_OS_NEXT(close_range)(first, last, flags);
    hp_descriptors_end(HP_DESCRIPTOR_REPLACED);
    forget_all_descriptors();
    return status;
}

HP_OS_FUNCTION(void, closefrom, (int first))
{
    hp_descriptors_begin(HP_DESCRIPTOR_REPLACED);
    HP_OS_NEXT(closefrom)(first);
    hp_descriptors_end(HP_DESCRIPTOR_REPLACED);
    forget_all_descriptors();
}
