/* The counters of a list, as one thread reads them: through PAPI where it can count them, and
 * otherwise through the kernel directly. */
#ifndef HP_COUNTERS_BANK_H
#define HP_COUNTERS_BANK_H

#include "runtime/counters/names.h"
#include "runtime/counters/papi.h"

/* What all banks of a process are made from. */
struct hp_bank_plan {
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

/* All zeros before hp_bank_init. It must not move. */
struct hp_bank {
    struct hp_counter counters[HP_MAX_COUNTERS];
    size_t count;
    struct hp_events events;
    struct hp_papi_client client;
    struct hp_bank_set { /* one for each of PAPI's components */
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
void hp_bank_plan_load(struct hp_bank_plan *plan, const char *choice, const char *home);

/* Finds a way to count each of the list. A bank can never be freed, but may be stopped and then
 * started on another thread. */
void hp_bank_init(struct hp_bank *bank, const struct hp_bank_plan *plan, bool is_main);

/* Returns 0, or an errno if some counters do not count on this thread. */
int hp_bank_start(struct hp_bank *bank);
void hp_bank_read(struct hp_bank *bank, enum hp_reading reading);
void hp_bank_stop(struct hp_bank *bank);

/* In a forked child, where another thread may have held any library's lock: gives up the counters
 * that need more than the kernel. */
void hp_bank_restrict(struct hp_bank *bank);

/* Whether the perf events behind a counter are all open. */
bool hp_bank_is_open(const struct hp_bank *bank, size_t counter);

/* The times of the one among those events that ran least; 0 if it has none. */
void hp_bank_times(const struct hp_bank *bank, size_t counter, uint64_t *enabled_ns,
                   uint64_t *running_ns);

/* What an errno of perf_event_open means for the user. */
const char *hp_bank_explain(int error);

#endif
