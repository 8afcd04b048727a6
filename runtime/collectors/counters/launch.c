/* The counters' half in hprof-run: it checks and lists their names,
 * and hands them to the program. */
#include "runtime/collectors/launch.h"

#include "runtime/base/memory.h"
#include "runtime/collectors/counters/backend/event_set.h"
#include "runtime/collectors/counters/launch_catalogue.h"

#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#define COMMAND "hprof-run"

/* What a child found out, in memory that it shares with its parent. */
struct trial {
    bool finished, refused;
    struct hp_error error;
    char remarks[HP_MAX_COUNTERS][sizeof((struct hp_counter *)0)->remark];
};

static struct {
    const char *counters, *papi;
    bool list_counters;
} settings;

static const struct hp_option options[] = {
    {.name = "counters",
     .argument = "LIST",
     .help = "Events to count, or the sets ipc,cache,flops,branch,os",
     .parse = hp_parse_text,
     .value = &settings.counters},
    {.name = "papi",
     .argument = "DIR",
     .fallback = "auto",
     .help = "The PAPI to count with: its folder, auto or off",
     .parse = hp_parse_text,
     .value = &settings.papi},
    {.name = "list-counters",
     .fallback = "off",
     .help = "List this node's events instead of running anything",
     .parse = hp_parse_switch,
     .value = &settings.list_counters},
    {0},
};

static struct hp_counter_plan plan;

static bool is_keyword(const char *choice)
{
    return strcmp(choice, HP_PAPI_AUTO) == 0 || strcmp(choice, HP_PAPI_OFF) == 0;
}

/* The program may change its directory before it starts another. The caller frees the result. */
static char *choose_papi(struct hp_error *err)
{
    const char *choice = settings.papi;
    if (strcasecmp(choice, HP_PAPI_OFF) == 0 || strcasecmp(choice, "none") == 0)
        return hp_strdup(HP_PAPI_OFF);
    if (strcasecmp(choice, HP_PAPI_AUTO) == 0)
        return hp_strdup(HP_PAPI_AUTO);
    char *path = realpath(choice, NULL);
    if (!path)
        hp_fail(err, "--papi: %s: %s; give PAPI's folder or library, auto or off", choice,
                strerror(errno));
    return path;
}

static const struct hp_papi *load_papi(struct hp_error *err)
{
    char *choice = choose_papi(err), *library_folder = hp_private_file("");
    const struct hp_papi *papi = choice ? hp_papi_load(choice, library_folder, err) : NULL;
    free(choice);
    free(library_folder);
    return papi;
}

static void *try_on_thread(void *unused)
{
    static struct hp_event_set event_set;
    hp_event_set_init(&event_set, &plan, false);
    hp_event_set_read(&event_set, HP_READ_KERNEL);
    return unused;
}

static void run_trial(struct trial *trial, const char *choice)
{
    static struct hp_event_set event_set;
    char *library_folder = hp_private_file("");
    hp_counter_plan_load(&plan, choice, library_folder);
    free(library_folder);
    if (!plan.papi && *plan.no_papi.text && !is_keyword(choice))
        trial->refused = hp_fail(&trial->error, "--papi: %s", plan.no_papi.text);
    for (size_t i = 0; !trial->refused && i < plan.list.count; i++)
        trial->refused =
            hp_counter_catalogue_check(plan.papi, plan.list.names[i], &trial->error) < 0;
    pthread_t thread;
    if (!trial->refused) {
        hp_event_set_init(&event_set, &plan, true);
        if (pthread_create(&thread, NULL, try_on_thread, NULL) == 0)
            pthread_join(thread, NULL);
    }
    /* A software-defined event exists only in the program. */
    for (size_t i = 0; i < event_set.count; i++)
        if (!plan.papi || !hp_counter_is_sde(plan.list.names[i]))
            memcpy(trial->remarks[i], event_set.counters[i].remark, sizeof trial->remarks[i]);
    trial->finished = true;
}

/* In a child, so that nothing of PAPI's is left in the program, and a crash of it ends nothing. */
static void try_in_child(struct trial *trial, const char *choice)
{
    pid_t child = fork();
    if (child == 0) {
        run_trial(trial, choice);
        _exit(0);
    }
    while (child > 0 && waitpid(child, NULL, 0) < 0 && errno == EINTR)
        ;
}

static char *append_name(char *list, const char *separator, const char *name)
{
    char *longer = hp_format("%s%s%s", list ? list : "", list ? separator : "", name);
    free(list);
    return longer;
}

/* One line for each reason. */
static void name_unavailable(struct trial *trial)
{
    for (size_t i = 0; i < plan.list.count; i++) {
        if (!*trial->remarks[i])
            continue;
        char *names = hp_strdup(plan.list.names[i]);
        for (size_t j = i + 1; j < plan.list.count; j++) {
            if (strcmp(trial->remarks[i], trial->remarks[j]) == 0) {
                names = append_name(names, ", ", plan.list.names[j]);
                *trial->remarks[j] = '\0';
            }
        }
        hp_say(COMMAND, "%s will be \"not measured\": %s", names, trial->remarks[i]);
        free(names);
    }
}

static void export(const char *choice)
{
    char *names = NULL;
    for (size_t i = 0; i < plan.list.count; i++)
        names = append_name(names, ",", plan.list.names[i]);
    setenv(HP_COUNTERS_VARIABLE, names ? names : "", 1);
    setenv(HP_PAPI_VARIABLE, choice, 1);
    free(names);
}

static int check_and_export(const char *choice, struct hp_error *err)
{
    bool prints_warnings = hp_launch.setup.flags & HP_SETUP_PRINTS_WARNINGS;
    struct trial *trial =
        mmap(NULL, sizeof *trial, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (trial == MAP_FAILED)
        hp_out_of_memory();
    try_in_child(trial, choice);
    if (!trial->finished) {
        if (prints_warnings)
            hp_say(COMMAND, "PAPI failed when it was tried, so only generic events are counted");
        choice = HP_PAPI_OFF;
    }
    bool refused = trial->refused;
    if (refused)
        *err = trial->error;
    else if (prints_warnings)
        name_unavailable(trial);
    export(choice);
    munmap(trial, sizeof *trial);
    return refused ? -1 : 0;
}

static int prepare(struct hp_error *err)
{
    hp_launch_export(HP_COUNTERS_VARIABLE, NULL);
    if (settings.counters)
        hp_launch_describe("counters", settings.counters);
    if (!settings.counters || strcasecmp(settings.counters, "none") == 0)
        return 0;
    if (hp_counter_list_parse(&plan.list, settings.counters, err) < 0)
        return hp_wrap(err, "--counters");
    if (!plan.list.count)
        return hp_fail(err, "--counters names no counter; try --counters ipc, or --list-counters");
    if (!hp_launch.setup.sample_rate)
        return hp_fail(err,
                       "--counters needs samples to place its counts; leave out --sample-rate 0");
    char *choice = choose_papi(err);
    int status = choice ? check_and_export(choice, err) : -1;
    free(choice);
    return status;
}

static int list(bool prints)
{
    if (!settings.list_counters)
        return HP_NOT_LISTING;
    if (!prints)
        return 0;
    plan.papi = load_papi(&plan.no_papi);
    hp_counter_catalogue_print(plan.papi, plan.no_papi.text);
    return fflush(stdout) == 0 ? 0 : HP_EXIT_FAILURE;
}

/* These two return whether the thing works, and describe it in `text`. */
static bool check_papi(struct hp_error *text)
{
    const struct hp_papi *papi = load_papi(text);
    if (!papi)
        return false;
    const char *reason = hp_papi_disabled_reason(HP_PAPI_CPU_COMPONENT);
    if (reason)
        hp_fail(text, "%s in %s cannot count on this node: %s; a newer one may", papi->title,
                papi->path, reason);
    else
        hp_fail(text, "%s in %s knows this processor", papi->title, papi->path);
    return !reason;
}

static bool check_hardware(struct hp_error *text)
{
    int error = hp_counter_catalogue_try(NULL, "cycles");
    if (error)
        hp_fail(text, "cycles cannot be counted: %s; '--counters os' needs no hardware",
                hp_perf_error_text(error));
    else
        hp_fail(text, "hardware counters work; --list-counters names them");
    return !error;
}

static void print_status(hp_status_printer *print)
{
    struct hp_error found;
    print("counters", check_hardware(&found) ? HP_STATUS_FINE : HP_STATUS_ABSENT, "%s", found.text);
    print("PAPI", check_papi(&found) ? HP_STATUS_FINE : HP_STATUS_ABSENT, "%s", found.text);
}

const struct hp_collector_launch hp_counters_launch = {
    .name = "counters",
    .options = options,
    .prepare = prepare,
    .list = list,
    .status = print_status,
};
