#include "runtime/recorder/proc.h"

#include "runtime/base/clock.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    TEXT_BYTES = 16384,
    KIB = 1024,
    /* Fields of a thread's `stat`, numbered as in proc(5). */
    STAT_STATE = 3,
    STAT_USER = 14,
    STAT_SYSTEM = 15,
    STAT_CORE = 39,
};

/* The columns of a core's line in /proc/stat. */
enum {
    CORE_USER,
    CORE_NICE,
    CORE_SYSTEM,
    CORE_IDLE,
    CORE_IO_WAIT,
    CORE_INTERRUPTS,
    CORE_SOFT_INTERRUPTS,
    CORE_COLUMNS
};

/* Valid until the next call; "" if the file cannot be read. */
__attribute__((format(printf, 1, 2))) static const char *read_text(const char *format, ...)
{
    static char text[TEXT_BYTES];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    int fd = open(text, O_RDONLY | O_CLOEXEC);
    ssize_t length = fd < 0 ? 0 : read(fd, text, sizeof text - 1);
    if (fd >= 0)
        close(fd);
    text[length > 0 ? length : 0] = '\0';
    return text;
}

static int64_t ns_of_jiffies(int64_t jiffies)
{
    return jiffies * (HP_SECOND / sysconf(_SC_CLK_TCK));
}

/* What follows "\nKey:" in a `status`, or "". */
static const char *value_of(const char *status, const char *key)
{
    const char *at = strstr(status, key);
    return at ? at + strlen(key) : "";
}

static void parse_cpus(const char *list, uint64_t *cpus)
{
    for (char *end;; list = end + 1) {
        long first = strtol(list, &end, 10), last = first;
        if (end == list)
            return;
        if (*end == '-')
            last = strtol(end + 1, &end, 10);
        for (long core = HP_MAX(first, 0); core <= last && core < HP_USAGE_CORES; core++)
            cpus[core / 64] |= (uint64_t)1 << core % 64;
        if (*end != ',')
            return;
    }
}

/* The name is in brackets, and may hold any. */
static bool parse_stat(const char *text, struct hp_usage_body *usage)
{
    const char *name = strchr(text, '('), *at = strrchr(text, ')');
    if (!name || !at || at < name)
        return false;
    snprintf(usage->name, sizeof usage->name, "%.*s", (int)(at - name - 1), name + 1);
    for (int field = STAT_STATE; field <= STAT_CORE && (at = strchr(at + 1, ' ')); field++) {
        long long value = strtoll(at, NULL, 10);
        if (field == STAT_USER || field == STAT_SYSTEM)
            usage->running_ns += ns_of_jiffies(value);
        if (field == STAT_SYSTEM)
            usage->system_ns = ns_of_jiffies(value);
        if (field == STAT_CORE)
            usage->core = (int32_t)value;
    }
    return true;
}

bool hp_proc_read_thread(int pid, int tid, struct hp_usage_body *usage)
{
    *usage = (struct hp_usage_body){.core = -1, .runnable_ns = -1};
    if (!parse_stat(read_text("/proc/%d/task/%d/stat", pid, tid), usage))
        return false;
    const char *text = read_text("/proc/%d/task/%d/schedstat", pid, tid);
    char *rest;
    long long running_ns = strtoll(text, &rest, 10);
    if (running_ns > 0) { /* it is all zeros where the kernel keeps no such figures */
        usage->running_ns = running_ns;
        usage->runnable_ns = strtoll(rest, NULL, 10);
    }
    text = read_text("/proc/%d/task/%d/status", pid, tid);
    usage->preemptions = strtoull(value_of(text, "\nnonvoluntary_ctxt_switches:"), NULL, 10);
    parse_cpus(value_of(text, "\nCpus_allowed_list:"), usage->cpus);
    return *text;
}

bool hp_proc_thread_is_still(int pid, int tid, int64_t running_ns)
{
    const char *text = read_text("/proc/%d/task/%d/schedstat", pid, tid);
    return running_ns > 0 && strtoll(text, NULL, 10) == running_ns;
}

int hp_proc_find_thread(int pid, int inner_tid)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/task", pid);
    DIR *threads = opendir(path);
    if (!threads)
        return -1;
    int found = -1;
    for (const struct dirent *entry; found < 0 && (entry = readdir(threads));) {
        /* The line lists the thread's ids from the outermost namespace to its own. */
        const char *at = value_of(read_text("%s/%s/status", path, entry->d_name), "\nNSpid:");
        long id = -1;
        for (char *end; *at == '\t'; at = end)
            id = strtol(at + 1, &end, 10);
        if (id == inner_tid && *entry->d_name != '.')
            found = (int)strtol(entry->d_name, NULL, 10);
    }
    closedir(threads);
    return found;
}

struct hp_memory_reading hp_proc_read_memory(int pid)
{
    const char *text = read_text("/proc/%d/status", pid);
    return (struct hp_memory_reading){KIB * strtoull(value_of(text, "\nVmRSS:"), NULL, 10),
                                      KIB * strtoull(value_of(text, "\nVmHWM:"), NULL, 10)};
}

static struct hp_core_use_row parse_core(char *at)
{
    struct hp_core_use_row row = {.core = (int32_t)strtol(at, &at, 10)};
    int64_t ns[CORE_COLUMNS];
    for (size_t i = 0; i < CORE_COLUMNS; i++)
        ns[i] = ns_of_jiffies(strtoll(at, &at, 10));
    row.user_ns = ns[CORE_USER] + ns[CORE_NICE];
    row.system_ns = ns[CORE_SYSTEM] + ns[CORE_INTERRUPTS] + ns[CORE_SOFT_INTERRUPTS];
    row.idle_ns = ns[CORE_IDLE] + ns[CORE_IO_WAIT];
    return row;
}

void hp_proc_read_cores(struct hp_core_readings *readings)
{
    readings->count = 0;
    FILE *file = fopen("/proc/stat", "re");
    if (!file)
        return;
    char line[512];
    while (fgets(line, sizeof line, file) && strncmp(line, "cpu", strlen("cpu")) == 0) {
        char *rest = line + strlen("cpu");
        struct hp_core_use_row row = parse_core(rest);
        if (*rest != ' ' && row.core >= 0 && row.core < HP_MAX_CORES) /* not the line of sums */
            *HP_PUSH(*readings) = row;
    }
    fclose(file);
}

int32_t hp_proc_physical_core(int32_t core)
{
    const char *text =
        read_text("/sys/devices/system/cpu/cpu%d/topology/thread_siblings_list", core);
    long lowest = *text ? strtol(text, NULL, 10) : -1;
    return lowest < HP_MAX_CORES ? (int32_t)lowest : -1;
}

/* ---- The end of a process -------------------------------------------------------------------- */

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
