/* The counters of a list, as one thread reads them: through PAPI where it can count them, and
 * otherwise through the kernel directly. */
#ifndef HP_COLLECTORS_COUNTERS_BACKEND_EVENT_SET_H
#define HP_COLLECTORS_COUNTERS_BACKEND_EVENT_SET_H

#include "runtime/collectors/counters/backend/names.h"
#include "runtime/collectors/counters/backend/papi.h"

/* What all event sets of a process are made from. */
struct hp_counter_plan {
    struct hp_counter_list list;
    const struct hp_papi *papi; /* NULL if it is absent or not needed */
    struct hp_error no_papi;    /* why it is absent */
};

struct hp_counter {
    enum {
        HP_COUNTER_UNAVAILABLE,
        HP_COUNTER_ELSEWHERE, /* it is not per thread, and the main thread reads it */
        HP_COUNTER_DIRECT,
        HP_COUNTER_PAPI,
    } route;
    enum hp_counter_scope scope;
    const char *source; /* for the user; "" while it is unavailable */
    char remark[256];   /* why it is unavailable, or has become so */
    bool counted;       /* it has given a value */
    bool is_current;    /* the last reading did not have to leave it out */
    uint64_t value;     /* never falls */
    uint64_t events;    /* a mask of the perf events behind it */
    unsigned set, place;
    uint32_t sde_id;
};

/* All zeros before hp_event_set_init. It must not move. */
struct hp_event_set {
    struct hp_counter counters[HP_MAX_COUNTERS];
    size_t count;
    struct hp_perf_events events;
    struct hp_papi_client client;
    struct hp_component_set { /* one for each of PAPI's components */
        int handle, component;
        unsigned size;
        bool has_perf_events, is_running;
    } sets[HP_MAX_COUNTERS];
    unsigned set_count;
};

/* How much a reading may do. */
enum hp_reading {
    HP_READ_KERNEL, /* only system calls: safe in any signal handler */
    HP_READ_PLAIN,  /* also plain software-defined events, under libsde's lock */
    HP_READ_ALL,
    /* The same, at an exit: a variable that the program has registered may be gone. */
    HP_READ_LAST,
};

/* Loads PAPI if the plan's list needs it. The arguments are those of hp_papi_load. */
void hp_counter_plan_load(struct hp_counter_plan *plan, const char *choice,
                          const char *library_folder);

/* Finds a way to count each of the list. An event set can never be freed, but may be stopped and
 * then started on another thread. */
void hp_event_set_init(struct hp_event_set *event_set, const struct hp_counter_plan *plan,
                       bool is_main);

/* Returns 0, or an errno if some counters do not count on this thread. */
int hp_event_set_start(struct hp_event_set *event_set);
void hp_event_set_read(struct hp_event_set *event_set, enum hp_reading reading);
void hp_event_set_stop(struct hp_event_set *event_set);

/* In a forked child, where another thread may have held any library's lock: gives up the counters
 * that need more than the kernel. */
void hp_event_set_keep_kernel_only(struct hp_event_set *event_set);

/* Whether the perf events behind a counter are all open. */
bool hp_event_set_is_open(const struct hp_event_set *event_set, size_t counter);

/* The times of the one among those events that ran least; 0 if it has none. */
void hp_event_set_times(const struct hp_event_set *event_set, size_t counter, uint64_t *enabled_ns,
                        uint64_t *running_ns);

/* What an errno of perf_event_open means for the user. */
const char *hp_perf_error_text(int error);

#endif
