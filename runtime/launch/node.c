#include "runtime/launch/node.h"

#include "runtime/base/memory.h"
#include "runtime/base/perf_clock.h"
#include "runtime/base/rank_set.h"

#include <errno.h>
#include <limits.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>

enum {
    MAX_CPUS = 8192
};

char *hp_node_read_line(const char *path)
{
    char line[256] = "";
    FILE *file = fopen(path, "re");
    if (file && !fgets(line, sizeof line, file))
        line[0] = '\0';
    if (file)
        fclose(file);
    return hp_format("%.*s", (int)strcspn(line, "\n"), line);
}

char *hp_node_clock_source(void)
{
    return hp_node_read_line("/sys/devices/system/clocksource/clocksource0/current_clocksource");
}

bool hp_node_trusts_cycles(void)
{
    char *source = hp_node_clock_source();
    bool trusted = strcmp(source, HP_ARCH_CLOCKSOURCE) == 0;
    free(source);
    return trusted;
}

struct hp_tick_clock hp_node_calibrate(bool counts_cycles)
{
    struct hp_tick_clock clock = {(uint64_t)1 << 32, counts_cycles};
    if (!counts_cycles)
        return clock;
    uint64_t first, last;
    int64_t start = hp_ticks_pair(&clock, &first), ns;
    do
        ns = hp_ticks_pair(&clock, &last) - start;
    while (ns < HP_MILLISECOND / 2);
    if (last <= first)
        return (struct hp_tick_clock){clock.ns_per_tick, false};
    clock.ns_per_tick = (uint64_t)(((unsigned __int128)ns << 32) / (last - first));
    return clock;
}

bool hp_node_has_seccomp(void)
{
    return prctl(PR_GET_SECCOMP) > 0;
}

static int try_perf_event(void)
{
    int fd = hp_perf_clock_open(0, HP_SECOND);
    return fd < 0 ? errno : close(fd);
}

/* A seccomp filter may kill the process that tries, so a child does. Its ending sends no SIGCHLD,
 * which the program would inherit if that is blocked. */
int hp_node_perf_error(void)
{
    if (!hp_node_has_seccomp())
        return try_perf_event();
    long child = syscall(SYS_clone, 0L, 0L, 0L, 0L, 0L);
    if (child == 0) {
        prctl(PR_SET_DUMPABLE, 0);
        _exit(try_perf_event());
    }
    int status;
    if (child < 0 || waitpid((pid_t)child, &status, __WALL) < 0)
        return errno;
    return WIFEXITED(status) ? WEXITSTATUS(status) : EPERM;
}

char *hp_node_cpus(void)
{
    cpu_set_t allowed[MAX_CPUS / CPU_SETSIZE];
    struct hp_rank_set cpus = {0};
    if (sched_getaffinity(0, sizeof allowed, allowed) == 0)
        for (int cpu = 0; cpu < MAX_CPUS; cpu++)
            if (CPU_ISSET_S(cpu, sizeof allowed, allowed))
                hp_rank_set_add(&cpus, cpu, cpu);
    char *text = hp_rank_set_format(&cpus, 0);
    hp_rank_set_deinit(&cpus);
    return text;
}
