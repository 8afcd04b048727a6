/* libhprof-papi.so stands between PAPI and the kernel. It is loaded first into a namespace of the
 * dynamic loader's, and PAPI after it, so PAPI's calls on perf events arrive here. */
#ifndef HP_COLLECTORS_COUNTERS_BACKEND_SHIM_H
#define HP_COLLECTORS_COUNTERS_BACKEND_SHIM_H

#include <linux/perf_event.h>
#include <stdbool.h>
#include <stddef.h>
#include <sys/types.h>

#define HP_SHIM_LIBRARY "libhprof-papi.so"
#define HP_SHIM_SYMBOL "hp_shim"

/* The descriptors that PAPI is given start here, where the kernel has none. */
#define HP_SHIM_FIRST_FD 0x7fff0000

/* Each returns minus an errno on failure. */
struct hp_shim_host {
    int (*open)(const struct perf_event_attr *attributes, int pid, int cpu, int leader_fd);
    ssize_t (*read)(int fd, void *buffer, size_t size);
    int (*close)(int fd);
};

struct hp_shim {
    bool (*start)(const struct hp_shim_host *host);
    /* The namespace has a libc of its own, which has to be told of each thread that uses it. */
    void (*adopt_thread)(void);
};

#endif
