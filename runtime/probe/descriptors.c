#include "runtime/probe/descriptors.h"

#include <errno.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

enum {
    SLEEP_NS = 50000,
    /* A close can take long, but has freed its number long before it returns. */
    MAX_BORROWER_SLEEPS = 20,
    MAX_REPLACER_SLEEPS = 1000,
};

static _Atomic int users[HP_DESCRIPTOR_USES];

/* A thread must not wait for itself, from a signal handler. */
static __thread int own_uses[HP_DESCRIPTOR_USES] __attribute__((tls_model("initial-exec")));

static void sleep_briefly(void)
{
    int saved_errno = errno;
    syscall(SYS_nanosleep, &(struct timespec){0, SLEEP_NS}, NULL);
    errno = saved_errno;
}

static int others(enum hp_descriptor_use use)
{
    return users[use] - own_uses[use];
}

/* Each side counts itself before it looks at the other, so one of them sees the other. A borrower
 * then steps back, or both would wait. */
void hp_descriptors_begin(enum hp_descriptor_use use)
{
    own_uses[use]++;
    users[use]++;
    if (use == HP_DESCRIPTOR_REPLACED) {
        for (int i = 0; others(HP_DESCRIPTOR_BORROWED) > 0 && i < MAX_REPLACER_SLEEPS; i++)
            sleep_briefly();
        return;
    }
    for (int i = 0; others(HP_DESCRIPTOR_REPLACED) > 0 && i < MAX_BORROWER_SLEEPS; i++) {
        users[use]--;
        sleep_briefly();
        users[use]++;
    }
}

void hp_descriptors_end(enum hp_descriptor_use use)
{
    users[use]--;
    own_uses[use]--;
}

void hp_read_small_file(const char *path, char *text, size_t size)
{
    hp_descriptors_begin(HP_DESCRIPTOR_BORROWED);
    long fd = syscall(SYS_openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC);
    if (fd >= 0) {
        syscall(SYS_read, fd, text, size - 1);
        syscall(SYS_close, fd);
    }
    hp_descriptors_end(HP_DESCRIPTOR_BORROWED);
}

void hp_descriptors_reset(void)
{
    for (int use = 0; use < HP_DESCRIPTOR_USES; use++)
        users[use] = own_uses[use];
}
