/* hprof's own copy of PAPI.
 *
 * It lives in a namespace of the dynamic loader's, with its own libpfm and libc. So a program that
 * uses PAPI has another, which it can start, stop and shut down as it likes. The copy gets no real
 * descriptors: its perf events are those of perf_events.h. */
#ifndef HP_COLLECTORS_COUNTERS_BACKEND_PAPI_H
#define HP_COLLECTORS_COUNTERS_BACKEND_PAPI_H

#include "runtime/base/error.h"
#include "runtime/collectors/counters/backend/papi_abi.h"
#include "runtime/collectors/counters/backend/perf_events.h"

#define HP_PAPI_OFF "off"
#define HP_PAPI_AUTO "auto"
#define HP_PAPI_CPU_COMPONENT "perf_event"

enum {
    HP_PAPI_MAX_SETS = 2048 /* at one time */
};

struct hp_papi {
#define HP_PAPI_MEMBER(result, name, parameters) result(*name) parameters; /* NOLINT */
    HP_PAPI_FUNCTIONS(HP_PAPI_MEMBER)
#undef HP_PAPI_MEMBER
    char title[16]; /* as in "PAPI 7.0" */
    const char *path;
};

/* What PAPI takes for one thread's descriptors. All zeros but `events` is empty. */
struct hp_papi_client {
    struct hp_perf_events *events;
    uint64_t opened; /* a mask of the events that PAPI has asked for; the caller may clear it */
    int error;       /* the errno of the last that failed; likewise */
    struct hp_papi_descriptor {
        bool is_open;
        unsigned event;
        int leader_fd;
        uint64_t read_format;
    } descriptors[HP_MAX_PERF_EVENTS];
};

/* Once in a process. `choice` is HP_PAPI_AUTO, HP_PAPI_OFF, a library or an installation's folder.
 * `library_folder` holds hprof's private files. NULL on failure, with a clause that says why. */
const struct hp_papi *hp_papi_load(const char *choice, const char *library_folder,
                                   struct hp_error *err);

/* Every call of PAPI's but a read goes between these, which take a lock. To PAPI each client is a
 * thread. The first fails in a child that was forked while another thread held the lock. */
bool hp_papi_begin(struct hp_papi_client *client);
void hp_papi_end(void);
void hp_papi_restart_in_child(void);

/* Makes an event set, or fails if there are too many. */
int hp_papi_create_set(int *set);
void hp_papi_destroy_set(int *set);

/* Reads a started set of the client's, on any one thread at a time, after hp_perf_events_read. With
 * perf events it only does arithmetic, and is safe in a signal handler. */
bool hp_papi_read(struct hp_papi_client *client, int set, long long *values);

/* Why the component does not work, or NULL if it does or is not there. */
const char *hp_papi_disabled_reason(const char *component_name);

#endif
