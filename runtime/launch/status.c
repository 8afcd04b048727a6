#include "runtime/launch/status.h"

#include "runtime/base/memory.h"
#include "runtime/base/perf_clock.h"
#include "runtime/collectors/launch.h"
#include "runtime/launch/node.h"
#include "runtime/launch/spawn.h"
#include "runtime/protocol/launcher.h"

#include <dlfcn.h>
#include <errno.h>
#include <libgen.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/vfs.h>

static bool any_broken;

__attribute__((format(printf, 3, 4))) static void
report(const char *topic, enum hp_status_level level, const char *format, ...)
{
    static const char *const words[] = {"ok", "absent", "limited", "BROKEN"};
    printf("%-13s %-8s ", topic, words[level]);
    va_list args;
    va_start(args, format);
    vprintf(format, args);
    va_end(args);
    putchar('\n');
    any_broken |= level == HP_STATUS_BROKEN;
}

static void check_installation(void)
{
    struct hp_error err;
    char *folder = hp_private_file("");
    if (hp_spawn_check(&err) < 0)
        report("hprof", HP_STATUS_BROKEN, "%s", err.text);
    else
        report("hprof", HP_STATUS_FINE, "version " HP_VERSION " in %s", folder);
    free(folder);
    char *unwinder = hp_private_file("libhprof-unwind.so");
    if (dlopen(unwinder, RTLD_LAZY | RTLD_LOCAL))
        report("libunwind", HP_STATUS_FINE, "call stacks can be read");
    else
        report("libunwind", HP_STATUS_LIMITED,
               "stacks will have no callers; install hprof again, and move it only as a whole");
    free(unwinder);
}

static void check_mpi(void)
{
    static const char *const kinds[][2] = {
        {"openmpi", "Open MPI"}, {"mpich", "MPICH"}, {"standard", "the standard ABI"}};
    for (size_t i = 0; i < HP_COUNT_OF(kinds); i++) {
        char *name = hp_format("libhprof-%s.so", kinds[i][0]), *path = hp_private_file(name);
        if (access(path, R_OK) == 0)
            report("MPI", HP_STATUS_FINE, "wrappers for %s are installed", kinds[i][1]);
        else
            report("MPI", HP_STATUS_ABSENT,
                   "no wrappers for %s; to get them, build with -DHPROF_MPICC=<its mpicc>",
                   kinds[i][1]);
        free(path);
        free(name);
    }
    struct hp_launcher launcher;
    hp_launcher_detect(&launcher);
    report("launcher", HP_STATUS_FINE, "%s; this is rank %d",
           launcher.name ? launcher.name : "none", launcher.rank);
}

static void check_clocks(void)
{
    char *source = hp_node_clock_source();
    if (hp_node_trusts_cycles())
        report("clock source", HP_STATUS_FINE, "%s, so events are timed with the cycle counter",
               source);
    else
        report("clock source", HP_STATUS_LIMITED,
               "%s, so events are timed with clock_gettime, which costs more; an administrator "
               "can select " HP_ARCH_CLOCKSOURCE " if it is stable",
               *source ? source : "unknown");
    free(source);
    int error = hp_node_perf_error();
    if (error)
        report("perf events", HP_STATUS_LIMITED,
               "%s, so samples come only on the kernel's tick, at %d Hz at most, and can miss code "
               "that is paced by the clock or shares a core; an administrator can run: sysctl "
               "kernel.perf_event_paranoid=2",
               strerror(error), HP_TIMER_MAX_RATE);
    else
        report("perf events", HP_STATUS_FINE, "samples do not depend on the kernel's tick");
}

static const char *file_system_name(unsigned long type)
{
    static const struct {
        unsigned long type;
        const char *name;
    } names[] = {{0xef53, "ext4"},       {0x58465342, "XFS"},    {0x9123683e, "Btrfs"},
                 {0x6969, "NFS"},        {0x0bd00bd0, "Lustre"}, {0x47504653, "GPFS"},
                 {0x19830326, "BeeGFS"}, {0x01021994, "tmpfs"},  {0x794c7630, "overlay"}};
    for (size_t i = 0; i < HP_COUNT_OF(names); i++)
        if (names[i].type == type)
            return names[i].name;
    return "a file system";
}

static void check_output(const char *folder)
{
    char *copy = hp_strdup(folder), *place = copy;
    while (access(place, F_OK) != 0 && errno == ENOENT && strlen(place) > 1)
        place = dirname(place); /* the run's folder would be made here */
    char *trial = hp_format("%s/.hprof-status-%d", place, getpid());
    struct statfs disk;
    if (mkdir(trial, 0777) != 0 || rmdir(trial) != 0 || statfs(place, &disk) != 0) {
        report("output", HP_STATUS_BROKEN,
               "cannot write to %s: %s; choose another folder with -o DIR", place, strerror(errno));
    } else {
        double free_gib = (double)disk.f_bavail * (double)disk.f_bsize / 0x1p30;
        report("output", free_gib < 1 ? HP_STATUS_LIMITED : HP_STATUS_FINE,
               "%s is on %s with %.1f GiB free%s", place,
               file_system_name((unsigned long)disk.f_type), free_gib,
               free_gib < 1 ? "; free some space, or use --mode profile" : "");
    }
    free(trial);
    free(copy);
}

int hp_status_print(const char *folder)
{
    check_installation();
    check_mpi();
    check_clocks();
    for (const struct hp_collector_launch *const *each = hp_collector_launches; *each; each++)
        if ((*each)->status)
            (*each)->status(report);
    check_output(folder);
    return any_broken ? HP_EXIT_FAILURE : 0;
}
