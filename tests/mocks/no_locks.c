/* A preload under which every file lock fails with errno LOCK_ERROR, as on some NFS, Lustre and
 * DVS mounts. */
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdlib.h>
#include <sys/file.h>
#include <unistd.h>

static int refuse(void)
{
    const char *number = getenv("LOCK_ERROR");
    errno = number ? atoi(number) : ENOLCK;
    return -1;
}

int flock(int fd, int operation)
{
    (void)fd, (void)operation;
    return refuse();
}

int lockf(int fd, int command, off_t length)
{
    (void)fd, (void)command, (void)length;
    return refuse();
}

int fcntl(int fd, int command, ...)
{
    if (command == F_SETLK || command == F_SETLKW || command == F_OFD_SETLK ||
        command == F_OFD_SETLKW)
        return refuse();
    va_list arguments;
    va_start(arguments, command);
    void *argument = va_arg(arguments, void *);
    va_end(arguments);
    return ((int (*)(int, int, ...))dlsym(RTLD_NEXT, "fcntl"))(fd, command, argument);
}

int fcntl64(int fd, int command, ...) __attribute__((alias("fcntl")));
