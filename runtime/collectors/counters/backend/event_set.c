#include "runtime/collectors/counters/backend/event_set.h"

#include "runtime/collectors/counters/backend/sde.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

/* No count grows by this much at once, but the bits of a double or a pointer do. */
#define ABSURD_STEP ((uint64_t)1 << 44)

const char *hp_perf_error_text(int error)
{
    switch (error) {
    case ENOENT:
    case ENODEV:
    case EOPNOTSUPP:
    case EINVAL:
        return "the kernel has no such counter on this node, as is usual in virtual machines";
    case EACCES:
    case EPERM:
    case ENOSYS:
        return "the kernel does not allow it; see kernel.perf_event_paranoid";
    case EMFILE:
        return "too few descriptors are left; raise 'ulimit -n'";
    default:
        return "the kernel cannot open it";
    }
}

/* ---- Finding a way to count ---------------------------------------------------------------- */

void hp_counter_plan_load(struct hp_counter_plan *plan, const char *choice,
                          const char *library_folder)
{
    bool is_needed = false;
    for (size_t i = 0; i < plan->list.count; i++)
        is_needed |= !hp_counter_bypasses_papi(plan->list.names[i]);
    plan->papi = is_needed ? hp_papi_load(choice, library_folder, &plan->no_papi) : NULL;
}

__attribute__((format(printf, 2, 3))) static void remark(struct hp_counter *counter,
                                                         const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(counter->remark, sizeof counter->remark, format, arguments);
    va_end(arguments);
}

static void explain_unknown(struct hp_counter *counter, const struct hp_papi *papi,
                            const char *name)
{
    const char *reason = hp_papi_disabled_reason(HP_PAPI_CPU_COMPONENT);
    if (hp_counter_is_sde(name))
        remark(counter, "the program is not linked to libsde, or %s lacks its sde component",
               papi->title);
    else if (reason)
        remark(counter, "%s cannot count on this node: %s", papi->title, reason);
    else
        remark(counter, "%s has no such event for this processor", papi->title);
}

/* Adds the event to a set of its own for a moment, which shows the perf events behind it. */
static bool try_alone(struct hp_event_set *event_set, struct hp_counter *counter,
                      const struct hp_papi *papi, const char *name, int *code)
{
    int set;
    if (papi->event_name_to_code(name, code) != HP_PAPI_OK) {
        explain_unknown(counter, papi, name);
        return false;
    }
    if (hp_papi_create_set(&set) != HP_PAPI_OK) {
        remark(counter, "there are too many threads for PAPI");
        return false;
    }
    event_set->client.opened = 0;
    event_set->client.error = 0;
    int status = papi->add_event(set, *code);
    hp_papi_destroy_set(&set);
    if (status == HP_PAPI_OK)
        counter->events = event_set->client.opened;
    else if (event_set->client.error)
        remark(counter, "%s", hp_perf_error_text(event_set->client.error));
    else if (hp_counter_is_preset(name))
        explain_unknown(counter, papi, name);
    else
        remark(counter, "%s refuses it: %s", papi->title, papi->strerror(status));
    return status == HP_PAPI_OK;
}

static bool add_to_set(struct hp_event_set *event_set, struct hp_counter *counter,
                       const struct hp_papi *papi, int code)
{
    int component = papi->get_event_component(code);
    struct hp_component_set *set = event_set->sets;
    while (set < event_set->sets + event_set->set_count && set->component != component)
        set++;
    int status = HP_PAPI_OK;
    if (set == event_set->sets + event_set->set_count) {
        *set =
            (struct hp_component_set){.component = component, .has_perf_events = counter->events};
        status = hp_papi_create_set(&set->handle);
        event_set->set_count += status == HP_PAPI_OK;
    }
    if (status != HP_PAPI_OK || (status = papi->add_event(set->handle, code)) != HP_PAPI_OK) {
        remark(counter, "%s cannot count it with the others: %s", papi->title,
               papi->strerror(status));
        return false;
    }
    counter->set = (unsigned)(set - event_set->sets);
    counter->place = set->size++;
    return true;
}

static enum hp_counter_scope scope_of(const struct hp_papi *papi, const char *name, int code)
{
    const struct hp_papi_component_info *info =
        papi->get_component_info(papi->get_event_component(code));
    if (hp_counter_is_sde(name))
        return HP_SCOPE_PROCESS;
    return info && strcmp(info->name, HP_PAPI_CPU_COMPONENT) == 0 ? HP_SCOPE_THREAD : HP_SCOPE_NODE;
}

static void route_through_papi(struct hp_event_set *event_set, struct hp_counter *counter,
                               const struct hp_papi *papi, const char *name, bool is_main)
{
    int code;
    /* Even trying an event of another component may disturb the main thread's. */
    bool is_known = !is_main && papi->event_name_to_code(name, &code) == HP_PAPI_OK;
    if (is_known && (counter->scope = scope_of(papi, name, code)) != HP_SCOPE_THREAD) {
        counter->route = HP_COUNTER_ELSEWHERE;
        return;
    }
    if (!try_alone(event_set, counter, papi, name, &code))
        return;
    counter->scope = scope_of(papi, name, code);
    if (counter->scope == HP_SCOPE_PROCESS && !hp_sde_find(name, &counter->sde_id)) {
        explain_unknown(counter, papi, name);
    } else if (add_to_set(event_set, counter, papi, code)) {
        counter->route = HP_COUNTER_PAPI;
        counter->source = papi->title;
    }
}

static void start_sets(struct hp_event_set *event_set, const struct hp_papi *papi)
{
    for (unsigned s = 0; s < event_set->set_count; s++) {
        int status = papi->start(event_set->sets[s].handle);
        event_set->sets[s].is_running = status == HP_PAPI_OK;
        for (size_t i = 0; status != HP_PAPI_OK && i < event_set->count; i++) {
            struct hp_counter *counter = &event_set->counters[i];
            if (counter->route == HP_COUNTER_PAPI && counter->set == s) {
                counter->route = HP_COUNTER_UNAVAILABLE;
                remark(counter, "%s cannot start it: %s", papi->title, papi->strerror(status));
            }
        }
    }
}

static void route_directly(struct hp_event_set *event_set, struct hp_counter *counter,
                           const struct hp_generic_event *generic)
{
    struct perf_event_attr attributes = hp_generic_attributes(generic);
    int event = hp_perf_events_add(&event_set->events, &attributes, 0, -1);
    if (event < 0) {
        remark(counter, "%s", hp_perf_error_text(-event));
        return;
    }
    *counter = (struct hp_counter){.route = HP_COUNTER_DIRECT,
                                   .source = "perf_event",
                                   .events = (uint64_t)1 << event,
                                   .place = (unsigned)event};
}

static bool is_read_here(const struct hp_counter *counter)
{
    return counter->route == HP_COUNTER_DIRECT || counter->route == HP_COUNTER_PAPI;
}

static const struct hp_perf_event *first_event(const struct hp_event_set *event_set, uint64_t mask)
{
    return &event_set->events.items[__builtin_ctzll(mask)];
}

void hp_event_set_init(struct hp_event_set *event_set, const struct hp_counter_plan *plan,
                       bool is_main)
{
    event_set->count = plan->list.count;
    event_set->client.events = &event_set->events;
    if (plan->papi && hp_papi_begin(&event_set->client)) {
        for (size_t i = 0; i < event_set->count; i++)
            if (!hp_counter_bypasses_papi(plan->list.names[i]))
                route_through_papi(event_set, &event_set->counters[i], plan->papi,
                                   plan->list.names[i], is_main);
        start_sets(event_set, plan->papi);
        hp_papi_end();
    }
    for (size_t i = 0; i < event_set->count; i++) {
        struct hp_counter *counter = &event_set->counters[i];
        const struct hp_generic_event *generic = hp_generic_find(plan->list.names[i]);
        if (counter->route == HP_COUNTER_UNAVAILABLE && generic)
            route_directly(event_set, counter, generic);
        else if (!plan->papi)
            remark(counter, "%s", plan->no_papi.text);
        if (!is_read_here(counter)) {
            counter->source = "";
            counter->events = 0;
        } else if (counter->events && first_event(event_set, counter->events)->from_usage) {
            counter->source = "getrusage";
        }
        event_set->events.wanted |= counter->events;
    }
}

/* ---- Reading: safe in a signal handler as far as enum hp_reading says ----------------------- */

int hp_event_set_start(struct hp_event_set *event_set)
{
    return hp_perf_events_start(&event_set->events);
}

void hp_event_set_stop(struct hp_event_set *event_set)
{
    hp_perf_events_stop(&event_set->events);
}

static void give_up(struct hp_counter *counter, const char *reason)
{
    counter->route = HP_COUNTER_UNAVAILABLE;
    memccpy(counter->remark, reason, '\0', sizeof counter->remark - 1);
}

static bool is_in_set(const struct hp_counter *counter, unsigned set)
{
    return counter->route == HP_COUNTER_PAPI && counter->set == set;
}

static void give_up_set(struct hp_event_set *event_set, unsigned set, const char *reason)
{
    event_set->sets[set].is_running = false;
    for (size_t i = 0; i < event_set->count; i++)
        if (is_in_set(&event_set->counters[i], set))
            give_up(&event_set->counters[i], reason);
}

void hp_event_set_keep_kernel_only(struct hp_event_set *event_set)
{
    for (unsigned s = 0; s < event_set->set_count; s++)
        if (!event_set->sets[s].has_perf_events)
            give_up_set(event_set, s, "");
}

/* PAPI reads a set as a whole, so this looks at the counters that were given up too. Reading an
 * event that is gone would print an error among the program's output. */
static bool may_read(struct hp_event_set *event_set, unsigned set, enum hp_reading reading)
{
    if (!event_set->sets[set].is_running || event_set->sets[set].has_perf_events)
        return event_set->sets[set].is_running;
    if (reading == HP_READ_KERNEL)
        return false;
    for (size_t i = 0; i < event_set->count; i++) {
        const struct hp_counter *counter = &event_set->counters[i];
        if (!*counter->source || counter->events || counter->set != set)
            continue;
        bool is_sde = counter->scope == HP_SCOPE_PROCESS;
        if (is_sde && !hp_sde_exists(counter->sde_id)) {
            give_up_set(event_set, set, "the program unregistered one of its events");
            return false;
        }
        if (reading == HP_READ_PLAIN && !(is_sde && hp_sde_is_plain(counter->sde_id)))
            return false;
    }
    return true;
}

static void take_value(struct hp_counter *counter, long long value, enum hp_reading reading)
{
    bool has_fallen = value < 0 || (uint64_t)value < counter->value;
    if (counter->events) { /* a difference of multiplexed events may fall for a while */
        counter->value = has_fallen ? counter->value : (uint64_t)value;
    } else if (value == -1 && !counter->counted) {
        return; /* the program has yet to register it */
    } else if (!has_fallen && (uint64_t)value - counter->value < ABSURD_STEP) {
        counter->value = (uint64_t)value;
        counter->counted = true;
    } else if (reading != HP_READ_LAST) {
        give_up(counter, "it is not an integer that only grows");
    }
}

static void read_set(struct hp_event_set *event_set, unsigned set, enum hp_reading reading)
{
    long long values[HP_MAX_COUNTERS];
    if (!hp_papi_read(&event_set->client, event_set->sets[set].handle, values)) {
        give_up_set(event_set, set, "PAPI failed to read it");
        return;
    }
    for (size_t i = 0; i < event_set->count; i++)
        if (is_in_set(&event_set->counters[i], set))
            take_value(&event_set->counters[i], values[event_set->counters[i].place], reading);
}

static bool have_all_run(const struct hp_event_set *event_set, uint64_t mask)
{
    for (; mask; mask &= mask - 1) {
        const struct hp_perf_event *event = first_event(event_set, mask);
        if (event->from_usage ? !event->is_open : !event->running_ns)
            return false;
    }
    return true;
}

void hp_event_set_read(struct hp_event_set *event_set, enum hp_reading reading)
{
    hp_perf_events_read(&event_set->events);
    bool was_read[HP_MAX_COUNTERS] = {0};
    for (unsigned s = 0; s < event_set->set_count; s++)
        if ((was_read[s] = may_read(event_set, s, reading)))
            read_set(event_set, s, reading);
    for (size_t i = 0; i < event_set->count; i++) {
        struct hp_counter *counter = &event_set->counters[i];
        counter->is_current = counter->events || was_read[counter->set];
        if (counter->route == HP_COUNTER_DIRECT)
            counter->value = event_set->events.items[counter->place].value;
        if (counter->events && !counter->counted)
            counter->counted = have_all_run(event_set, counter->events);
    }
}

bool hp_event_set_is_open(const struct hp_event_set *event_set, size_t counter)
{
    for (uint64_t mask = event_set->counters[counter].events; mask; mask &= mask - 1)
        if (!first_event(event_set, mask)->is_open)
            return false;
    return true;
}

void hp_event_set_times(const struct hp_event_set *event_set, size_t counter, uint64_t *enabled_ns,
                        uint64_t *running_ns)
{
    *enabled_ns = *running_ns = 0;
    for (uint64_t mask = event_set->counters[counter].events; mask; mask &= mask - 1) {
        const struct hp_perf_event *event = first_event(event_set, mask);
        if (!*enabled_ns || event->running_ns < *running_ns) {
            *enabled_ns = event->enabled_ns;
            *running_ns = event->running_ns;
        }
    }
}
