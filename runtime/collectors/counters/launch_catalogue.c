#include "runtime/collectors/counters/launch_catalogue.h"

#include "runtime/base/memory.h"
#include "runtime/base/options.h"
#include "runtime/collectors/counters/backend/event_set.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

enum {
    NAMES_OFFERED = 3,
    NAME_WIDTH = 40,
    STATE_WIDTH = 6,
    DESCRIPTION_WIDTH = 50,
};

typedef void visitor(void *context, const char *name, const char *description);

/* PAPI needs a client for whatever it does. */
static struct hp_perf_events events;
static struct hp_papi_client client = {.events = &events};

static bool papi_knows(const struct hp_papi *papi, const char *name, int *code)
{
    if (!papi || !hp_papi_begin(&client))
        return false;
    bool is_known = papi->event_name_to_code(name, code) == HP_PAPI_OK;
    hp_papi_end();
    return is_known;
}

/* Valid until the next call. */
static const struct hp_papi_event_info *describe(const struct hp_papi *papi, int code)
{
    static struct hp_papi_event_info info;
    return papi->get_event_info(code, &info) == HP_PAPI_OK ? &info : NULL;
}

static void visit_native_events(const struct hp_papi *papi, visitor *visit, void *context)
{
    for (int component = 0; papi && component < papi->num_components(); component++) {
        int code = HP_PAPI_FIRST_NATIVE;
        for (int step = HP_PAPI_ENUM_FIRST;
             papi->enum_cmp_event(&code, step, component) == HP_PAPI_OK;
             step = HP_PAPI_ENUM_EVENTS) {
            const struct hp_papi_event_info *info = describe(papi, code);
            if (info)
                visit(context, info->symbol, info->long_description);
        }
    }
}

static int try_through_papi(const struct hp_papi *papi, const char *name)
{
    int code, set;
    if (!papi_knows(papi, name, &code) || !hp_papi_begin(&client))
        return ENOENT;
    int status = hp_papi_create_set(&set);
    if (status == HP_PAPI_OK) {
        status = papi->add_event(set, code);
        hp_papi_destroy_set(&set);
    }
    hp_papi_end();
    return status == HP_PAPI_OK ? 0 : ENOENT;
}

int hp_counter_catalogue_try(const struct hp_papi *papi, const char *name)
{
    const struct hp_generic_event *generic = hp_generic_find(name);
    events.count = 0;
    int error = try_through_papi(papi, name);
    if (!error || !generic)
        return error;
    struct perf_event_attr attributes = hp_generic_attributes(generic);
    return -HP_MIN(hp_perf_events_add(&events, &attributes, 0, -1), 0);
}

/* ---- Misspellings -------------------------------------------------------------------------- */

struct search {
    const char *typed;
    bool knows_prefix; /* some event has the same part before "::" */
    size_t count;
    struct {
        char name[HP_COUNTER_NAME_ROOM];
        size_t distance;
    } nearest[NAMES_OFFERED + 1]; /* the last is room to sort in */
};

static size_t prefix_length(const char *name)
{
    const char *colons = strstr(name, "::");
    return colons ? (size_t)(colons - name) + strlen("::") : 0;
}

/* People leave out "PAPI_" and "perf::", and give a native event its masks. */
static size_t distance_to(const char *typed, const char *name)
{
    const char *bare =
        hp_counter_is_preset(name) ? name + strlen("PAPI_") : name + prefix_length(name);
    char unmasked[HP_COUNTER_NAME_ROOM];
    size_t length = prefix_length(typed) + strcspn(typed + prefix_length(typed), ":");
    snprintf(unmasked, sizeof unmasked, "%.*s", (int)length, typed);
    return HP_MIN(hp_edit_distance(unmasked, name), hp_edit_distance(unmasked, bare));
}

static void consider(void *context, const char *name, const char *description)
{
    (void)description;
    struct search *search = context;
    size_t prefix = prefix_length(search->typed), distance = distance_to(search->typed, name);
    search->knows_prefix |= prefix && strncasecmp(search->typed, name, prefix) == 0;
    for (size_t i = 0; i < search->count; i++)
        if (strcmp(search->nearest[i].name, name) == 0)
            return;
    size_t at = search->count;
    for (; at > 0 && search->nearest[at - 1].distance > distance; at--)
        search->nearest[at] = search->nearest[at - 1];
    snprintf(search->nearest[at].name, sizeof search->nearest[at].name, "%.*s",
             (int)sizeof search->nearest[at].name - 1, name);
    search->nearest[at].distance = distance;
    search->count = HP_MIN(search->count + 1, NAMES_OFFERED);
}

static void search_all(struct search *search, const struct hp_papi *papi)
{
    for (const struct hp_named_set *set = hp_named_sets; set->name; set++)
        consider(search, set->name, NULL);
    for (const char *const *preset = hp_preset_names; *preset; preset++)
        consider(search, *preset, NULL);
    for (const struct hp_generic_event *event = hp_generic_events; event->name; event++) {
        consider(search, event->name, NULL);
        char *name = hp_format("perf::%s", event->name);
        struct hp_counter_list corrected;
        struct hp_error unused;
        if (hp_counter_list_parse(&corrected, name, &unused) == 0)
            consider(search, corrected.names[0], NULL);
        free(name);
    }
    visit_native_events(papi, consider, search);
}

int hp_counter_catalogue_check(const struct hp_papi *papi, const char *name, struct hp_error *err)
{
    int code;
    if (hp_counter_is_sde(name) && !strstr(name + strlen(HP_SDE_PREFIX), "::"))
        return hp_fail(
            err, "--counters: '%s' names no library; write " HP_SDE_PREFIX "LIBRARY::EVENT", name);
    if (hp_generic_find(name) || hp_counter_is_preset(name) || hp_counter_is_sde(name) ||
        papi_knows(papi, name, &code))
        return 0;
    struct search search = {.typed = name};
    search_all(&search, papi);
    /* The ranks of a job may run on different processors and devices. */
    bool is_slip = search.nearest[0].distance <= 2;
    if (prefix_length(name) && !search.knows_prefix && !is_slip)
        return 0;
    return hp_fail(err,
                   "--counters: there is no event '%s'%s; the nearest are %s, %s and %s, and "
                   "--list-counters gives all",
                   name, papi || is_slip ? "" : " without PAPI", search.nearest[0].name,
                   search.nearest[1].name, search.nearest[2].name);
}

/* ---- The list ------------------------------------------------------------------------------ */

static void print_line(const char *name, const char *state, const char *description)
{
    int length = (int)strcspn(description, "\n");
    bool is_cut = length > DESCRIPTION_WIDTH;
    printf("  %-*s %-*s %.*s%s\n", NAME_WIDTH, name, STATE_WIDTH, state,
           is_cut ? DESCRIPTION_WIDTH - (int)strlen("...") : length, description,
           is_cut ? "..." : "");
}

static const char *state_of(const struct hp_papi *papi, const char *name)
{
    return hp_counter_catalogue_try(papi, name) == 0 ? "yes" : "no";
}

static void print_sets(const struct hp_papi *papi)
{
    puts("Sets:");
    for (const struct hp_named_set *set = hp_named_sets; set->name; set++) {
        struct hp_counter_list members;
        struct hp_error unused;
        size_t working = 0;
        hp_counter_list_parse(&members, set->members, &unused);
        for (size_t i = 0; i < members.count; i++)
            working += hp_counter_catalogue_try(papi, members.names[i]) == 0;
        print_line(set->name,
                   working == members.count ? "yes"
                   : working                ? "partly"
                                            : "no",
                   set->description);
        printf("    %s\n", set->members);
    }
}

static void print_presets(const struct hp_papi *papi)
{
    size_t absent = 0;
    printf("\nPresets of %s:\n", papi->title);
    for (const char *const *name = hp_preset_names; *name; name++) {
        int code;
        bool works = hp_counter_catalogue_try(papi, *name) == 0 && papi_knows(papi, *name, &code);
        const struct hp_papi_event_info *info = works ? describe(papi, code) : NULL;
        if (info)
            print_line(*name, "yes", info->long_description);
        absent += !info;
    }
    printf("  %zu presets cannot be counted on this node.\n", absent);
}

/* Many need a mask, so failing without one says nothing. */
static void print_native(void *papi, const char *name, const char *description)
{
    char *own_name = hp_strdup(name), *own_description = hp_strdup(description);
    print_line(own_name, hp_counter_catalogue_try(papi, own_name) == 0 ? "yes" : "",
               own_description);
    free(own_name);
    free(own_description);
}

void hp_counter_catalogue_print(const struct hp_papi *papi, const char *no_papi)
{
    puts("Names for --counters, and whether this node can count them.\n");
    print_sets(papi);
    puts("\nGeneric events, which need no PAPI; perf::NAME counts one through PAPI if it can:");
    for (const struct hp_generic_event *event = hp_generic_events; event->name; event++) {
        char *description = hp_format("%s%s%s", event->description, event->preset ? "; also " : "",
                                      event->preset ? event->preset : "");
        print_line(event->name, state_of(NULL, event->name), description);
        free(description);
    }
    if (!papi) {
        printf("\nThere are no presets or native events, because %s.\n", no_papi);
        return;
    }
    print_presets(papi);
    const char *reason = hp_papi_disabled_reason(HP_PAPI_CPU_COMPONENT);
    if (reason)
        printf("  PAPI says: %s\n", reason);
    puts("\nNative events; some need a mask, which papi_native_avail lists:");
    visit_native_events(papi, print_native, (void *)papi);
    puts("\nA program's software-defined events are " HP_SDE_PREFIX "LIBRARY::EVENT.");
}
