#include "runtime/counters/bank.h"

#include "runtime/counters/sde.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

/* No count grows by this much at once, but the bits of a double or a pointer do. */
#define ABSURD_STEP ((uint64_t)1 << 44)

const char *hp_bank_explain(int error)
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

void hp_bank_plan_load(struct hp_bank_plan *plan, const char *choice, const char *home)
{
    bool is_needed = false;
    for (size_t i = 0; i < plan->list.count; i++)
        is_needed |= !hp_counter_bypasses_papi(plan->list.names[i]);
    plan->papi = is_needed ? hp_papi_load(choice, home, &plan->no_papi) : NULL;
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
static bool try_alone(struct hp_bank *bank, struct hp_counter *counter, const struct hp_papi *papi,
                      const char *name, int *code)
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
    bank->client.opened = 0;
    bank->client.error = 0;
    int status = papi->add_event(set, *code);
    hp_papi_destroy_set(&set);
    if (status == HP_PAPI_OK)
        counter->events = bank->client.opened;
    else if (bank->client.error)
        remark(counter, "%s", hp_bank_explain(bank->client.error));
    else if (hp_counter_is_preset(name))
        explain_unknown(counter, papi, name);
    else
        remark(counter, "%s refuses it: %s", papi->title, papi->strerror(status));
    return status == HP_PAPI_OK;
}

static bool add_to_set(struct hp_bank *bank, struct hp_counter *counter, const struct hp_papi *papi,
                       int code)
{
    int component = papi->get_event_component(code);
    struct hp_bank_set *set = bank->sets;
    while (set < bank->sets + bank->set_count && set->component != component)
        set++;
    int status = HP_PAPI_OK;
    if (set == bank->sets + bank->set_count) {
        *set = (struct hp_bank_set){.component = component, .has_perf_events = counter->events};
        status = hp_papi_create_set(&set->handle);
        bank->set_count += status == HP_PAPI_OK;
    }
    if (status != HP_PAPI_OK || (status = papi->add_event(set->handle, code)) != HP_PAPI_OK) {
        remark(counter, "%s cannot count it with the others: %s", papi->title,
               papi->strerror(status));
        return false;
    }
    counter->set = (unsigned)(set - bank->sets);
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

static void route_through_papi(struct hp_bank *bank, struct hp_counter *counter,
                               const struct hp_papi *papi, const char *name, bool is_main)
{
    int code;
    /* Even trying an event of another component may disturb the main thread's. */
    bool is_known = !is_main && papi->event_name_to_code(name, &code) == HP_PAPI_OK;
    if (is_known && (counter->scope = scope_of(papi, name, code)) != HP_SCOPE_THREAD) {
        counter->route = HP_COUNTER_ELSEWHERE;
        return;
    }
    if (!try_alone(bank, counter, papi, name, &code))
        return;
    counter->scope = scope_of(papi, name, code);
    if (counter->scope == HP_SCOPE_PROCESS && !hp_sde_find(name, &counter->sde_id)) {
        explain_unknown(counter, papi, name);
    } else if (add_to_set(bank, counter, papi, code)) {
        counter->route = HP_COUNTER_PAPI;
        counter->source = papi->title;
    }
}

static void start_sets(struct hp_bank *bank, const struct hp_papi *papi)
{
    for (unsigned s = 0; s < bank->set_count; s++) {
        int status = papi->start(bank->sets[s].handle);
        bank->sets[s].is_running = status == HP_PAPI_OK;
        for (size_t i = 0; status != HP_PAPI_OK && i < bank->count; i++) {
            struct hp_counter *counter = &bank->counters[i];
            if (counter->route == HP_COUNTER_PAPI && counter->set == s) {
                counter->route = HP_COUNTER_UNAVAILABLE;
                remark(counter, "%s cannot start it: %s", papi->title, papi->strerror(status));
            }
        }
    }
}

static void route_directly(struct hp_bank *bank, struct hp_counter *counter,
                           const struct hp_generic_event *generic)
{
    struct perf_event_attr attributes = hp_generic_attributes(generic);
    int event = hp_events_add(&bank->events, &attributes, 0, -1);
    if (event < 0) {
        remark(counter, "%s", hp_bank_explain(-event));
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

static const struct hp_perf_event *first_event(const struct hp_bank *bank, uint64_t mask)
{
    return &bank->events.items[__builtin_ctzll(mask)];
}

void hp_bank_init(struct hp_bank *bank, const struct hp_bank_plan *plan, bool is_main)
{
    bank->count = plan->list.count;
    bank->client.events = &bank->events;
    if (plan->papi && hp_papi_begin(&bank->client)) {
        for (size_t i = 0; i < bank->count; i++)
            if (!hp_counter_bypasses_papi(plan->list.names[i]))
                route_through_papi(bank, &bank->counters[i], plan->papi, plan->list.names[i],
                                   is_main);
        start_sets(bank, plan->papi);
        hp_papi_end();
    }
    for (size_t i = 0; i < bank->count; i++) {
        struct hp_counter *counter = &bank->counters[i];
        const struct hp_generic_event *generic = hp_generic_find(plan->list.names[i]);
        if (counter->route == HP_COUNTER_UNAVAILABLE && generic)
            route_directly(bank, counter, generic);
        else if (!plan->papi)
            remark(counter, "%s", plan->no_papi.text);
        if (!is_read_here(counter)) {
            counter->source = "";
            counter->events = 0;
        } else if (counter->events && first_event(bank, counter->events)->from_usage) {
            counter->source = "getrusage";
        }
        bank->events.wanted |= counter->events;
    }
}

/* ---- Reading: safe in a signal handler as far as enum hp_reading says ----------------------- */

int hp_bank_start(struct hp_bank *bank)
{
    return hp_events_start(&bank->events);
}

void hp_bank_stop(struct hp_bank *bank)
{
    hp_events_stop(&bank->events);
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

static void give_up_set(struct hp_bank *bank, unsigned set, const char *reason)
{
    bank->sets[set].is_running = false;
    for (size_t i = 0; i < bank->count; i++)
        if (is_in_set(&bank->counters[i], set))
            give_up(&bank->counters[i], reason);
}

void hp_bank_restrict(struct hp_bank *bank)
{
    for (unsigned s = 0; s < bank->set_count; s++)
        if (!bank->sets[s].has_perf_events)
            give_up_set(bank, s, "");
}

/* PAPI reads a set as a whole, so this looks at the counters that were given up too. Reading an
 * event that is gone would print an error among the program's output. */
static bool may_read(struct hp_bank *bank, unsigned set, enum hp_reading reading)
{
    if (!bank->sets[set].is_running || bank->sets[set].has_perf_events)
        return bank->sets[set].is_running;
    if (reading == HP_READ_KERNEL)
        return false;
    for (size_t i = 0; i < bank->count; i++) {
        const struct hp_counter *counter = &bank->counters[i];
        if (!*counter->source || counter->events || counter->set != set)
            continue;
        bool is_sde = counter->scope == HP_SCOPE_PROCESS;
        if (is_sde && !hp_sde_exists(counter->sde_id)) {
            give_up_set(bank, set, "the program unregistered one of its events");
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

static void read_set(struct hp_bank *bank, unsigned set, enum hp_reading reading)
{
    long long values[HP_MAX_COUNTERS];
    if (!hp_papi_read(&bank->client, bank->sets[set].handle, values)) {
        give_up_set(bank, set, "PAPI failed to read it");
        return;
    }
    for (size_t i = 0; i < bank->count; i++)
        if (is_in_set(&bank->counters[i], set))
            take_value(&bank->counters[i], values[bank->counters[i].place], reading);
}

static bool have_all_run(const struct hp_bank *bank, uint64_t mask)
{
    for (; mask; mask &= mask - 1) {
        const struct hp_perf_event *event = first_event(bank, mask);
        if (event->from_usage ? !event->is_open : !event->running_ns)
            return false;
    }
    return true;
}

void hp_bank_read(struct hp_bank *bank, enum hp_reading reading)
{
    hp_events_read(&bank->events);
    bool was_read[HP_MAX_COUNTERS] = {0};
    for (unsigned s = 0; s < bank->set_count; s++)
        if ((was_read[s] = may_read(bank, s, reading)))
            read_set(bank, s, reading);
    for (size_t i = 0; i < bank->count; i++) {
        struct hp_counter *counter = &bank->counters[i];
        counter->is_current = counter->events || was_read[counter->set];
        if (counter->route == HP_COUNTER_DIRECT)
            counter->value = bank->events.items[counter->place].value;
        if (counter->events && !counter->counted)
            counter->counted = have_all_run(bank, counter->events);
    }
}

bool hp_bank_is_open(const struct hp_bank *bank, size_t counter)
{
    for (uint64_t mask = bank->counters[counter].events; mask; mask &= mask - 1)
        if (!first_event(bank, mask)->is_open)
            return false;
    return true;
}

void hp_bank_times(const struct hp_bank *bank, size_t counter, uint64_t *enabled_ns,
                   uint64_t *running_ns)
{
    *enabled_ns = *running_ns = 0;
    for (uint64_t mask = bank->counters[counter].events; mask; mask &= mask - 1) {
        const struct hp_perf_event *event = first_event(bank, mask);
        if (!*enabled_ns || event->running_ns < *running_ns) {
            *enabled_ns = event->enabled_ns;
            *running_ns = event->running_ns;
        }
    }
}
