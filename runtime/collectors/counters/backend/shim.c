#undef _FORTIFY_SOURCE /* it would define read() too */

#include "runtime/collectors/counters/backend/shim.h"

#include <dlfcn.h>
#include <errno.h>
#include <locale.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#define EXPORT __attribute__((visibility("default")))

enum {
    SYSCALL_ARGUMENTS = 6
};

static const struct hp_shim_host *host;

static struct {
    long (*syscall)(long number, ...);
    ssize_t (*read)(int fd, void *buffer, size_t size);
    int (*ioctl)(int fd, unsigned long request, ...);
    int (*close)(int fd);
} real;

static long with_errno(long result)
{
    if (result >= 0)
        return result;
    errno = (int)-result;
    return -1;
}

EXPORT long syscall(long number, ...)
{
    long words[SYSCALL_ARGUMENTS];
    va_list arguments;
    va_start(arguments, number);
    for (size_t i = 0; i < SYSCALL_ARGUMENTS; i++)
        words[i] = va_arg(arguments, long);
    va_end(arguments);
    if (number != SYS_perf_event_open)
        return real.syscall(number, words[0], words[1], words[2], words[3], words[4], words[5]);
    return with_errno(host->open((const struct perf_event_attr *)words[0], (int)words[1],
                                 (int)words[2], (int)words[3]));
}

EXPORT ssize_t read(int fd, void *buffer, size_t size)
{
    if (fd < HP_SHIM_FIRST_FD)
        return real.read(fd, buffer, size);
    return with_errno(host->read(fd, buffer, size));
}

/* What read() becomes in a PAPI that was built with _FORTIFY_SOURCE. */
EXPORT ssize_t __read_chk(int fd, void *buffer, size_t size, size_t room)
{
    return read(fd, buffer, size < room ? size : room);
}

/* The events run from their start, and only differences are used, so enabling and resetting need
 * do nothing. Mapping one fails, which makes PAPI read it instead of using rdpmc. */
EXPORT int ioctl(int fd, unsigned long request, ...)
{
    va_list arguments;
    va_start(arguments, request);
    void *argument = va_arg(arguments, void *);
    va_end(arguments);
    return fd < HP_SHIM_FIRST_FD ? real.ioctl(fd, request, argument) : 0;
}

EXPORT int close(int fd)
{
    return fd < HP_SHIM_FIRST_FD ? real.close(fd) : (int)with_errno(host->close(fd));
}

/* This libc was given the program's own array, which a setenv there may free. */
static bool copy_environment(void)
{
    size_t count = 0;
    while (environ && environ[count])
        count++;
    char **copy = calloc(count + 1, sizeof *copy);
    if (!copy)
        return false;
    for (size_t i = 0; i < count; i++)
        copy[i] = strdup(environ[i]);
    environ = copy;
    return true;
}

static bool start(const struct hp_shim_host *new_host)
{
    host = new_host;
    real.syscall = dlsym(RTLD_NEXT, "syscall");
    real.read = dlsym(RTLD_NEXT, "read");
    real.ioctl = dlsym(RTLD_NEXT, "ioctl");
    real.close = dlsym(RTLD_NEXT, "close");
    return real.syscall && real.read && real.ioctl && real.close && copy_environment();
}

/* Sets the thread's tables for isspace() and the like, which are NULL until then. */
static void adopt_thread(void)
{
    uselocale(LC_GLOBAL_LOCALE);
}

EXPORT const struct hp_shim hp_shim = {start, adopt_thread};
