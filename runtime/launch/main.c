/* hprof-run: claims the run's folder, starts the recorder and then becomes the program, so that its
 * process id, signals and exit status stay its own. */
#include "runtime/base/memory.h"
#include "runtime/base/perf_clock.h"
#include "runtime/format/folder.h"
#include "runtime/launch/counters.h"
#include "runtime/launch/facts.h"
#include "runtime/launch/gpu_metrics.h"
#include "runtime/launch/node.h"
#include "runtime/launch/program.h"
#include "runtime/launch/refusal.h"
#include "runtime/launch/settings.h"
#include "runtime/launch/spawn.h"
#include "runtime/launch/status.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#define COMMAND "hprof-run"

static uint32_t choose_flags(const struct hp_launcher *launcher)
{
    const struct hp_settings *settings = &hp_settings;
    const struct hp_rank_set *ranks = &settings->ranks;
    uint32_t flags = settings->trace_flags | settings->mode_flags | settings->mpi_flags;
    if (!ranks->count || hp_rank_set_has(ranks, launcher->rank))
        flags |= HP_SETUP_RECORDS;
    if (launcher->rank == (ranks->count ? ranks->ranges[0].first : 0))
        flags |= HP_SETUP_SPEAKS | (settings->stats ? HP_SETUP_STATS : 0);
    if (settings->clock_sync && !launcher->one_host)
        flags |= HP_SETUP_SYNCS;
    if (launcher->is_for_mpi && launcher->size > 1 && (flags & HP_SETUP_TRACES_MPI))
        flags |= HP_SETUP_EXPECTS_MPI;
    if (settings->cuda_memory_usage)
        flags |= HP_SETUP_CUDA_MEMORY;
    if (settings->capture_range && strcasecmp(settings->capture_range, "cudaProfilerApi") == 0)
        flags |= HP_SETUP_PROFILER_RANGE;
    else if (settings->capture_range)
        flags |= HP_SETUP_TRACES_NVTX;
    return flags;
}

/* Returns a sentence if what was asked for cannot be had on this node. */
static const char *fill_setup(struct hp_setup *setup, const struct hp_launcher *launcher)
{
    const struct hp_settings *settings = &hp_settings;
    bool cycles = settings->clock != HP_CLOCK_MONOTONIC && hp_node_trusts_cycles();
    *setup = (struct hp_setup){
        .clock = hp_node_calibrate(cycles),
        .flags = choose_flags(launcher),
        .sample_rate = settings->sample_rate,
        .rank = launcher->rank,
        .size = launcher->size,
        .top_pid = getpid(),
        .max_size = settings->max_size,
        .max_run_size = settings->max_run_size,
        .threshold_ns = settings->threshold_ns,
        .delay_ns = settings->delay_ns,
        .duration_ns = settings->duration_ns,
    };
    if (settings->capture_range && !(setup->flags & HP_SETUP_PROFILER_RANGE))
        snprintf(setup->capture_range, sizeof setup->capture_range, "%s", settings->capture_range);
    setup->start_ticks = hp_ticks_now(&setup->clock);
    if (setup->sample_rate > HP_TIMER_MAX_RATE && hp_node_perf_error()) {
        setup->sample_rate = HP_TIMER_MAX_RATE;
        return "perf events are not allowed, so samples come no faster than the kernel's tick; "
               "'hprof-run --status' gives the mend";
    }
    if (settings->clock == HP_CLOCK_TSC && !cycles)
        return "the kernel does not trust the cycle counter, so --clock monotonic is used instead";
    if (!hp_spawn_may_inject(setup))
        return "another tool has set CUDA_INJECTION64_PATH or NVTX_INJECTION64_PATH, and gets that "
               "part of the program instead of hprof; unset it to record with hprof";
    return NULL;
}

static void announce(const char *wanted, const char *folder)
{
    char *here = getcwd(NULL, 0), *real = realpath(wanted, NULL);
    size_t length = here ? strlen(here) : 0;
    bool below = here && strncmp(folder, here, length) == 0 && folder[length] == '/';
    const char *shown = below ? folder + length + 1 : folder;
    if (real && strcmp(real, folder) != 0)
        hp_say(COMMAND, "%s holds another run, so this one goes to %s", wanted, shown);
    else
        hp_say(COMMAND, "recording to %s", shown);
    free(real);
    free(here);
}

static char *wanted_folder(char **arguments, const struct hp_launcher *launcher)
{
    if (hp_settings.output)
        return hp_strdup(hp_settings.output);
    return hp_folder_default(launcher->several_programs ? "mpmd" : hp_program_name(arguments),
                             launcher->id);
}

/* Creates the rank's file, and starts its recorder. Also after a failure, `setup` has the launch's
 * folder if there is one. */
static int start_recording(struct hp_setup *setup, struct hp_claim *claim, char **facts,
                           struct hp_error *err)
{
    bool is_installed = hp_spawn_check(err) == 0;
    bool has_file = is_installed && hp_folder_claim(claim, err) == 0;
    int cause = errno;
    claim->rank = -1;
    if (!has_file && (setup->size == 1 || hp_folder_claim(claim, &(struct hp_error){""}) < 0)) {
        errno = is_installed ? cause : 0;
        return -1;
    }
    snprintf(setup->folder, sizeof setup->folder, "%s", claim->folder);
    if (!has_file)
        return -1;
    return setup->flags & HP_SETUP_RECORDS ? hp_spawn_recorder(setup, facts, err) : 0;
}

/* Makes the environment one in which the program is recorded, if that can be done. Fails only for
 * a mistake in the command: a job that has queued for a day is worth more than its profile. */
static int prepare(char **arguments, const struct hp_launcher *launcher, struct hp_error *err)
{
    static struct hp_setup setup;
    const char *shortfall = fill_setup(&setup, launcher);
    bool speaks = setup.flags & HP_SETUP_SPEAKS;
    char *wanted = wanted_folder(arguments, launcher);
    /* With the size, a larger launch under a recurring id cannot add ranks to an earlier one. */
    char *launch = hp_format("%s:%d", launcher->id, launcher->size);
    char **facts = hp_facts_gather(&setup, launch, arguments, shortfall);
    struct hp_claim claim = {.wanted = wanted,
                             .launch = launch,
                             .rank = setup.flags & HP_SETUP_RECORDS ? launcher->rank : -1};
    int status = start_recording(&setup, &claim, facts, err);
    /* A disk too full for the folder is so for every rank. */
    bool is_full = !*setup.folder && (errno == ENOSPC || errno == EDQUOT);
    if (status == 0) {
        if (speaks)
            announce(wanted, setup.folder);
        if (speaks && shortfall)
            hp_say(COMMAND, "%s", shortfall);
        hp_spawn_preload(&setup);
    } else if (*setup.folder || !hp_settings.output || !hp_refusal_is_due(wanted, launcher)) {
        if (speaks || !is_full)
            hp_say_unrecorded(&setup, launcher, err);
        unsetenv(HP_SETUP_VARIABLE);
        status = 0;
    }
    hp_facts_free(facts);
    free(launch);
    free(wanted);
    return status;
}

static int check_usage(char **arguments, const struct hp_launcher *launcher, struct hp_error *err)
{
    const struct hp_rank_set *ranks = &hp_settings.ranks;
    if (!arguments[0])
        return hp_fail(err, "no program to run; try 'mpirun -n 4 hprof-run ./solver', or --help");
    if (hp_program_is_launcher(arguments))
        return hp_fail(err, "hprof-run goes after the launcher: %s [options] hprof-run ./solver",
                       arguments[0]);
    if (ranks->count && launcher->size && ranks->ranges[0].first >= launcher->size)
        return hp_fail(err, "--ranks names no rank of this job; choose from 0 to %d",
                       launcher->size - 1);
    return hp_gpu_metrics_prepare(err);
}

static int run(char **arguments, struct hp_error *err)
{
    struct hp_launcher launcher;
    hp_launcher_detect(&launcher);
    if (check_usage(arguments, &launcher, err) < 0)
        return HP_EXIT_USAGE;
    char *path = hp_program_find(arguments[0], err);
    if (!path) {
        execvp(arguments[0], arguments); /* a sick file system may fail only the search */
        return HP_EXIT_USAGE;
    }
    if (hp_counters_prepare(choose_flags(&launcher) & HP_SETUP_SPEAKS, err) < 0) {
        free(path);
        return HP_EXIT_USAGE;
    }
    bool recordable = hp_program_check(path, err) == 0;
    if (!recordable && launcher.rank == 0)
        hp_say(COMMAND, "running without a profile, because %s", err->text);
    if (!recordable || prepare(arguments, &launcher, err) == 0) {
        hp_program_run(path, arguments);
        hp_fail(err, "cannot run %s: %s; check that it and its interpreter suit this node", path,
                strerror(errno));
    }
    free(path);
    return HP_EXIT_FAILURE;
}

int main(int argc, char **argv)
{
    struct hp_error err;
    enum hp_parsed parsed = hp_command_parse(&hp_run_command, &argc, argv, &err);
    if (parsed == HP_PARSED_ERROR)
        return hp_refuse(HP_EXIT_USAGE, &err);
    if (parsed != HP_PARSED_RUN) {
        if (hp_launcher_rank() == 0)
            hp_command_answer(&hp_run_command, parsed);
        return 0;
    }
    if (hp_settings.list_counters)
        return hp_launcher_rank() == 0 ? hp_counters_list() : 0;
    if (hp_settings.list_gpu_metrics)
        return hp_launcher_rank() == 0 ? hp_gpu_metrics_list() : 0;
    if (hp_settings.status)
        return hp_status_print(hp_settings.output ? hp_settings.output : ".");
    return hp_refuse(run(argv, &err), &err);
}
