/* A mock for hardware counters, to preload. It shows that hprof and PAPI ask for them, group
 * them and scale them rightly, and nothing about a real processor.
 *
 * Every hardware event counts page faults: the kernel's generic `instructions` three for each, its
 * `cycles` two, and all others one. MOCK_COUNTERS is how many fit into a group; groups share
 * the time equally. With 0 there are none, and with -1 all perf events are forbidden. */
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/perf_event.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/syscall.h>

enum {
    MAX_GROUPS = 32,
    MAX_MEMBERS = 8,
    HEAD_WORDS = 3 /* of a group's reading: its size, and the times enabled and running */
};

struct group {
    int size, fds[MAX_MEMBERS], factors[MAX_MEMBERS];
};

static __thread struct group groups[MAX_GROUPS] __attribute__((tls_model("initial-exec")));
static long (*real)(long, ...);

static long fail(int error)
{
    errno = error;
    return -1;
}

static struct group *group_of(long leader_fd)
{
    for (struct group *group = groups; group < groups + MAX_GROUPS; group++)
        if (leader_fd < 0 ? !group->size : group->size && group->fds[0] == leader_fd)
            return group;
    return NULL;
}

static long open_event(const long *words)
{
    struct perf_event_attr wanted = *(const struct perf_event_attr *)words[0];
    const char *setting = getenv("MOCK_COUNTERS");
    int counters = setting ? atoi(setting) : 0;
    if (counters < 0)
        return fail(EACCES);
    if (wanted.type == PERF_TYPE_SOFTWARE)
        return real(SYS_perf_event_open, words[0], words[1], words[2], words[3], words[4]);
    struct group *group = group_of((int)words[3]);
    if (!group || group->size >= counters || wanted.pinned)
        return fail(counters ? EINVAL : ENOENT);
    int factor = 1;
    if (wanted.type == PERF_TYPE_HARDWARE && wanted.config <= PERF_COUNT_HW_INSTRUCTIONS)
        factor = wanted.config == PERF_COUNT_HW_INSTRUCTIONS ? 3 : 2;
    wanted.type = PERF_TYPE_SOFTWARE;
    wanted.config = PERF_COUNT_SW_PAGE_FAULTS;
    long fd = real(SYS_perf_event_open, &wanted, words[1], words[2], words[3], words[4]);
    if (fd >= 0) {
        group->factors[group->size] = factor;
        group->fds[group->size++] = (int)fd;
    }
    return fd;
}

static void scale(const struct group *group, uint64_t *reading)
{
    uint64_t sharing = 0;
    for (int i = 0; i < MAX_GROUPS; i++)
        sharing += groups[i].size > 0;
    reading[HEAD_WORDS - 1] /= sharing;
    for (int i = 0; i < group->size; i++)
        reading[HEAD_WORDS + i] = reading[HEAD_WORDS + i] * (uint64_t)group->factors[i] / sharing;
}

/* hprof moves a descriptor as soon as it has it, and closes a group from its end. */
static void follow(int fd, int new_fd)
{
    for (struct group *group = groups; group < groups + MAX_GROUPS; group++) {
        if (group->size && group->fds[group->size - 1] == fd) {
            group->fds[group->size - 1] = new_fd;
            group->size -= new_fd < 0;
        }
    }
}

long syscall(long number, ...)
{
    long words[6];
    va_list arguments;
    va_start(arguments, number);
    for (int i = 0; i < 6; i++)
        words[i] = va_arg(arguments, long);
    va_end(arguments);
    if (!real)
        real = dlsym(RTLD_NEXT, "syscall");
    if (number == SYS_perf_event_open)
        return open_event(words);
    long result = real(number, words[0], words[1], words[2], words[3], words[4], words[5]);
    if (number == SYS_read && result > 0 && group_of((int)words[0]))
        scale(group_of((int)words[0]), (uint64_t *)words[1]);
    else if (number == SYS_fcntl && (int)words[1] == F_DUPFD_CLOEXEC && result >= 0)
        follow((int)words[0], (int)result);
    else if (number == SYS_close)
        follow((int)words[0], -1);
    return result;
}
