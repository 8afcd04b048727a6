#include "runtime/recorder/pid.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#ifndef SYS_pidfd_open
#define SYS_pidfd_open 434 /* the same on every architecture */
#endif

int hp_pid_watch(int pid)
{
    return (int)syscall(SYS_pidfd_open, pid, 0);
}

bool hp_pid_has_ended(int pid, int pidfd)
{
    if (pidfd >= 0)
        return poll(&(struct pollfd){.fd = pidfd, .events = POLLIN}, 1, 0) > 0;
    return kill(pid, 0) < 0 && errno == ESRCH;
}

/* It is the last field of the line, the 52nd. */
static int zombie_status(int pid)
{
    char path[32], line[2048] = "";
    snprintf(path, sizeof path, "/proc/%d/stat", pid);
    FILE *file = fopen(path, "re");
    if (!file)
        return -1;
    const char *at = fread(line, 1, sizeof line - 1, file) ? strrchr(line, ')') : NULL;
    fclose(file);
    if (!at || strncmp(at, ") Z ", 4) != 0)
        return -1;
    /* The kernel shows 0 to a reader whom it does not trust, and then also 0 in field 35. */
    long trusted = 0;
    for (int field = 2; at && field < 52; field++) {
        at = strchr(at + 1, ' ');
        trusted = at && field + 1 == 35 ? strtol(at, NULL, 10) : trusted;
    }
    int status = at ? (int)strtol(at, NULL, 10) : -1;
    return status || trusted ? status : -1;
}

int hp_pid_status(int pid, int pidfd)
{
    enum {
        INFO_EXIT = 1 << 3
    };
    struct { /* the first version of the kernel's struct pidfd_info */
        uint64_t mask, cgroup;
        uint32_t ids[11];
        int32_t status;
    } info = {.mask = INFO_EXIT};
    int status = zombie_status(pid);
    if (status < 0 && ioctl(pidfd, _IOWR(0xff, 11, info), &info) == 0 && (info.mask & INFO_EXIT))
        status = info.status;
    return status;
}
