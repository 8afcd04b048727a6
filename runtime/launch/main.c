/* hprof-run: claims the run's folder, starts the recorder and then becomes the program, so that its
 * process id, signals and exit status stay its own. */
#include "runtime/base/large_stack.h"
#include "runtime/base/memory.h"
#include "runtime/base/perf_clock.h"
#include "runtime/collectors/launch.h"
#include "runtime/launch/deadline.h"
#include "runtime/launch/metadata.h"
#include "runtime/launch/node.h"
#include "runtime/launch/program.h"
#include "runtime/launch/refusal.h"
#include "runtime/launch/settings.h"
#include "runtime/launch/spawn.h"
#include "runtime/launch/status.h"
#include "runtime/launch/torchrun.h"
#include "runtime/protocol/folder.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#define COMMAND "hprof-run"

enum {
    CLAIM_TIMEOUT_S = 20,
    SAY_TIMEOUT_S = 5,
};

static bool is_printing_rank(const struct hp_launcher *launcher)
{
    const struct hp_rank_set *ranks = &hp_settings.ranks;
    return launcher->rank == (ranks->count ? ranks->ranges[0].first : 0);
}

static void export_ranks(void)
{
    char *list = hp_rank_set_format(&hp_settings.ranks, 0);
    hp_launch_export(HP_RANKS_VARIABLE, *list ? list : NULL);
    free(list);
}

/* A trial takes some 10 ms. It is made only where the rate depends on it, or where a seccomp filter
 * might kill the recorder. */
static bool may_use_perf(uint32_t rate)
{
    bool needs_trial = rate > HP_TIMER_MAX_RATE || hp_node_has_seccomp();
    return rate && (!needs_trial || !hp_node_perf_error());
}

static uint32_t choose_flags(const struct hp_launcher *launcher)
{
    const struct hp_settings *settings = &hp_settings;
    uint32_t flags = hp_launch.setup.flags | settings->mode_flags | settings->mpi_flags;
    /* --ranks may select MPI's rank though it does not select the launcher's. */
    if (hp_setup_selects_rank(launcher->rank) ||
        (launcher->may_start_mpi && !hp_launch.needs_final_rank))
        flags |= HP_SETUP_RECORDS;
    if (settings->stats)
        flags |= HP_SETUP_STATS;
    if (settings->clock_sync)
        flags |= HP_SETUP_MAY_SYNC | (launcher->one_host ? 0 : HP_SETUP_SYNCS);
    if (!settings->output)
        flags |= HP_SETUP_DEFAULT_FOLDER;
    if (launcher->is_for_mpi && launcher->size > 1 && (flags & HP_SETUP_TRACES_MPI))
        flags |= HP_SETUP_EXPECTS_MPI;
    if (may_use_perf(hp_launch.setup.sample_rate))
        flags |= HP_SETUP_MAY_USE_PERF;
    return flags;
}

/* Returns a sentence if what was asked for cannot be had on this node. */
static const char *fill_setup(struct hp_setup *setup, const struct hp_launcher *launcher)
{
    const struct hp_settings *settings = &hp_settings;
    bool cycles = settings->clock != HP_CLOCK_MONOTONIC && hp_node_trusts_cycles();
    *setup = hp_launch.setup;
    setup->clock = hp_node_calibrate(cycles);
    setup->flags = choose_flags(launcher);
    setup->rank = launcher->rank;
    setup->size = launcher->size;
    setup->top_pid = getpid();
    setup->max_size = settings->max_size;
    setup->max_run_size = settings->max_run_size;
    setup->delay_ns = settings->delay_ns;
    setup->duration_ns = settings->duration_ns;
    setup->start_ticks = hp_ticks_now(&setup->clock);
    if (setup->sample_rate > HP_TIMER_MAX_RATE && !(setup->flags & HP_SETUP_MAY_USE_PERF)) {
        setup->sample_rate = HP_TIMER_MAX_RATE;
        return "perf events are not allowed, so samples come no faster than the kernel's tick; "
               "'hprof-run --status' gives the fix";
    }
    if (settings->clock == HP_CLOCK_TSC && !cycles)
        return "the kernel does not trust the cycle counter, so --clock monotonic is used instead";
    if (!hp_spawn_may_inject(setup))
        return "another tool has set CUDA_INJECTION64_PATH or NVTX_INJECTION64_PATH, and gets that "
               "part of the program instead of hprof; unset it to record with hprof";
    return NULL;
}

static char *wanted_folder(char **arguments, const struct hp_launcher *launcher)
{
    if (hp_settings.output)
        return hp_strdup(hp_settings.output);
    return hp_folder_default(launcher->several_programs ? "mpmd" : hp_program_name(arguments),
                             launcher->id);
}

/* What hprof-run does to the run's folder, and what came of it. */
struct start {
    const struct hp_launcher *launcher;
    struct hp_claim claim;
    enum {
        CLAIMED,
        UNRECORDED,
        DISK_FULL, /* too full for the folder, and so for every rank */
        REFUSED
    } outcome;
    bool has_folder;  /* the launch has, even if this rank has no file in it */
    bool is_diverted; /* to another name than the wanted one */
    struct hp_error err;
};

static void claim_folder(void *data)
{
    struct start *start = data;
    struct hp_claim *claim = &start->claim;
    bool is_installed = hp_spawn_check(&start->err) == 0;
    if (is_installed && hp_folder_claim(claim, &start->err) == 0) {
        char *real = realpath(claim->wanted, NULL);
        start->is_diverted = real && strcmp(real, claim->folder) != 0;
        start->has_folder = true;
        start->outcome = CLAIMED;
        free(real);
        return;
    }
    bool is_full = is_installed && (errno == ENOSPC || errno == EDQUOT);
    if (is_installed && hp_settings.output && hp_refusal_is_due(claim->wanted, start->launcher)) {
        start->outcome = REFUSED;
        return;
    }
    claim->rank = -1; /* the folder is still of use for saying so once */
    start->has_folder =
        start->launcher->size != 1 && hp_folder_claim(claim, &(struct hp_error){""}) == 0;
    start->outcome = is_full && !start->has_folder ? DISK_FULL : UNRECORDED;
}

static void say_unrecorded(void *data)
{
    const struct start *start = data;
    hp_say_unrecorded(start->has_folder ? start->claim.folder : NULL, start->launcher, &start->err);
}

static void announce(const struct start *start)
{
    const char *folder = start->claim.folder;
    char *here = getcwd(NULL, 0);
    size_t length = here ? strlen(here) : 0;
    bool below = here && strncmp(folder, here, length) == 0 && folder[length] == '/';
    const char *shown = below ? folder + length + 1 : folder;
    if (start->is_diverted)
        hp_say(COMMAND, "%s holds another run, so this one goes to %s", start->claim.wanted, shown);
    else
        hp_say(COMMAND, "recording to %s", shown);
    free(here);
}

static int start_recorder(struct hp_setup *setup, const struct hp_claim *claim, char **arguments,
                          const char *shortfall, struct hp_error *err)
{
    snprintf(setup->folder, sizeof setup->folder, "%s", claim->folder);
    if (!(setup->flags & HP_SETUP_RECORDS))
        return 0;
    char **metadata = hp_metadata_gather(setup, claim->launch, arguments, shortfall);
    int status = hp_spawn_recorder(setup, claim->wanted, metadata, err);
    hp_metadata_free(metadata);
    return status;
}

/* Makes the environment one in which the program is recorded, if that can be done. Fails only for
 * a mistake in the command: a job that has queued for a day is worth more than its profile. */
static int prepare(char **arguments, const struct hp_launcher *launcher, struct hp_error *err)
{
    static struct hp_setup setup;
    export_ranks();
    const char *shortfall = fill_setup(&setup, launcher);
    char *wanted = wanted_folder(arguments, launcher);
    /* With the size, a larger launch under a recurring id cannot add ranks to an earlier one. */
    char *launch = hp_format("%s:%d", launcher->id, launcher->size);
    struct start start = {
        .launcher = launcher,
        .claim = {.wanted = wanted,
                  .launch = launch,
                  .rank = hp_setup_selects_rank(launcher->rank) ? launcher->rank : -1},
        .outcome = UNRECORDED};
    enum hp_deadline_result result =
        hp_deadline_run(claim_folder, &start, sizeof start, CLAIM_TIMEOUT_S);
    if (result == HP_DEADLINE_DIED)
        hp_fail(
            &start.err,
            "the process that was to claim %s has died; check the limits that 'ulimit -a' shows",
            wanted);
    if (result == HP_DEADLINE_PASSED)
        hp_fail(&start.err,
                "the file system of %s has not answered for %d s; choose another with -o DIR",
                wanted, CLAIM_TIMEOUT_S);
    if (start.outcome == CLAIMED &&
        start_recorder(&setup, &start.claim, arguments, shortfall, &start.err) < 0)
        start.outcome = UNRECORDED;

    if (start.outcome == CLAIMED) {
        if (is_printing_rank(launcher))
            announce(&start);
        if (is_printing_rank(launcher) && shortfall)
            hp_say(COMMAND, "%s", shortfall);
        hp_spawn_preload(&setup);
    } else {
        unsetenv(HP_SETUP_VARIABLE);
    }
    if (start.outcome == UNRECORDED || (start.outcome == DISK_FULL && is_printing_rank(launcher)))
        hp_deadline_run(say_unrecorded, &start, sizeof start, SAY_TIMEOUT_S);
    free(launch);
    free(wanted);
    return start.outcome == REFUSED ? hp_fail(err, "%s", start.err.text) : 0;
}

static int check_usage(char **arguments, const struct hp_launcher *launcher, struct hp_error *err)
{
    const struct hp_rank_set *ranks = &hp_settings.ranks;
    if (!arguments[0])
        return hp_fail(err, "no program to run; try 'mpirun -n 4 hprof-run ./solver', or --help");
    if (hp_program_is_launcher(arguments))
        return hp_fail(err, "hprof-run goes after the launcher: %s [options] hprof-run ./solver",
                       arguments[0]);
    /* A launcher that hides its variables may have started any number of ranks. */
    if (ranks->count && launcher->size && ranks->ranges[0].first >= launcher->size &&
        (launcher->name || !hp_launcher_is_above()))
        return hp_fail(err, "--ranks names no rank of this job; choose from 0 to %d",
                       launcher->size - 1);
    return 0;
}

static int prepare_collectors(const struct hp_launcher *launcher, struct hp_error *err)
{
    hp_launch.setup.flags = hp_settings.trace_flags;
    if (is_printing_rank(launcher))
        hp_launch.setup.flags |= HP_SETUP_PRINTS_WARNINGS;
    for (const struct hp_collector_launch *const *each = hp_collector_launches; *each; each++)
        if ((*each)->prepare && (*each)->prepare(err) < 0)
            return -1;
    return 0;
}

/* Returns only if the program cannot be run, with the exit status. */
static int run(char **arguments, const struct hp_launcher *launcher, struct hp_error *err)
{
    if (check_usage(arguments, launcher, err) < 0)
        return HP_EXIT_USAGE;
    char *path = hp_program_find(arguments[0], err);
    if (!path) {
        execvp(arguments[0], arguments); /* a sick file system may fail only the search */
        return HP_EXIT_USAGE;
    }
    if (prepare_collectors(launcher, err) < 0) {
        free(path);
        return HP_EXIT_USAGE;
    }
    bool recordable = hp_program_check(path, err) == 0;
    if (!recordable && launcher->rank == 0)
        hp_say(COMMAND, "running without a profile, because %s", err->text);
    if (!recordable || prepare(arguments, launcher, err) == 0) {
        hp_program_run(path, arguments);
        hp_fail(err, "cannot run %s: %s; check that it and its interpreter suit this node", path,
                strerror(errno));
    }
    free(path);
    return HP_EXIT_FAILURE;
}

/* Becomes torchrun, unless its workers cannot be recorded as ranks. `words` is the whole command
 * line, which ends with the `count` words of `arguments`. */
static void run_torchrun(char **words, int word_count, char **arguments, int count,
                         const struct hp_launcher *launcher)
{
    struct hp_error err;
    char *path = hp_program_find(arguments[0], &err);
    if (!path)
        return;
    char **command =
        hp_torchrun_prepare(arguments, words + 1, (size_t)(word_count - 1 - count), &err);
    if (command)
        hp_program_run(path, command);
    else if (launcher->rank == 0)
        hp_say(COMMAND, "%s", err.text);
    free(path);
}

static int run_command(int argc, char **argv)
{
    hp_torchrun_adopt_worker(&argc, &argv);
    int word_count = argc;
    static char **words; /* parsing overwrites the options */
    words = memcpy(hp_alloc((size_t)argc, sizeof *words), argv, (size_t)argc * sizeof *words);
    struct hp_launcher launcher;
    hp_launcher_detect(&launcher);
    struct hp_error err;
    enum hp_parsed parsed = hp_command_parse(&hp_run_command, &argc, argv, &err);
    if (parsed == HP_PARSED_ERROR)
        return hp_refuse(HP_EXIT_USAGE, &launcher, &err);
    if (parsed != HP_PARSED_RUN) {
        if (launcher.rank == 0)
            hp_command_answer(&hp_run_command, parsed);
        return 0;
    }
    for (const struct hp_collector_launch *const *each = hp_collector_launches; *each; each++) {
        int status = (*each)->list ? (*each)->list(launcher.rank == 0) : HP_NOT_LISTING;
        if (status != HP_NOT_LISTING)
            return status;
    }
    if (hp_settings.status)
        return hp_status_print(hp_settings.output ? hp_settings.output : ".");
    if (hp_torchrun_is_command(argv))
        run_torchrun(words, word_count, argv, argc, &launcher);
    return hp_refuse(run(argv, &launcher, &err), &launcher, &err);
}

int main(int argc, char **argv)
{
    return hp_main_on_large_stack(run_command, argc, argv);
}
