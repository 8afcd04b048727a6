/* generate-run: a mock for a large job, whose rank files come from the real writer. */
#include "tests/generator/model.h"

#include "runtime/base/memory.h"
#include "runtime/base/options.h"
#include "runtime/protocol/folder.h"

#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    MAX_RANKS = 1 << 20,
    MAX_CALLS_PER_RANK = 1 << 30,
    MAX_JOBS = 256
};

static struct {
    uint64_t ranks, ranks_per_host, calls, slow_rank, seed, jobs;
    bool balanced, syncs;
} chosen = {.slow_rank = UINT64_MAX};

static const struct hp_option options[] = {
    {"ranks", 'n', "N", "64", "Number of ranks", hp_parse_count, &chosen.ranks},
    {"ranks-per-host", 0, "N", "16", "Ranks on each host", hp_parse_count, &chosen.ranks_per_host},
    {"calls", 0, "N", "100000", "At least this many MPI calls in all", hp_parse_count,
     &chosen.calls},
    {"slow-rank", 0, "RANK", NULL, "The slow rank (default: two thirds of the way up)",
     hp_parse_count, &chosen.slow_rank},
    {"balanced", 0, NULL, NULL, "Make no rank slow", hp_parse_switch, &chosen.balanced},
    {"clock-sync", 0, "on|off", "on", "Whether hosts exchange ping-pongs", hp_parse_switch,
     &chosen.syncs},
    {"seed", 0, "N", "1", "Chooses the noise and the clocks' errors", hp_parse_count, &chosen.seed},
    {"jobs", 'j', "N", "1", "Processes that write the files", hp_parse_count, &chosen.jobs},
    {0},
};

static const struct hp_command command = {
    .name = "generate-run",
    .usage = "FOLDER [options]",
    .summary =
        "Write the rank files of a simulated 3-D halo exchange into a new folder, and print\n"
        "the truth about the run as JSON.",
    .options = options,
};

static int check_choices(int argc, char **argv, struct hp_error *err)
{
    if (argc != 1 || access(argv[0], F_OK) == 0)
        return hp_fail(err, "name one folder that does not exist yet");
    if (!chosen.ranks || chosen.ranks > MAX_RANKS)
        return hp_fail(err, "give --ranks from 1 to %d", MAX_RANKS);
    if (!chosen.ranks_per_host || chosen.ranks_per_host > MAX_RANKS)
        return hp_fail(err, "give --ranks-per-host from 1 to %d", MAX_RANKS);
    if (!chosen.jobs || chosen.jobs > MAX_JOBS)
        return hp_fail(err, "give --jobs from 1 to %d", MAX_JOBS);
    if (chosen.calls / chosen.ranks > MAX_CALLS_PER_RANK)
        return hp_fail(err, "give at most %d --calls for each rank", MAX_CALLS_PER_RANK);
    if (chosen.slow_rank == UINT64_MAX)
        chosen.slow_rank = chosen.ranks * 2 / 3;
    return chosen.slow_rank < chosen.ranks ? 0 : hp_fail(err, "give a --slow-rank below --ranks");
}

static int write_share(const struct model *model, const char *folder, int job)
{
    for (int rank = job; rank < model->ranks; rank += (int)chosen.jobs) {
        struct hp_error err;
        struct hp_claim claim = {.wanted = folder, .launch = "synthetic", .rank = rank};
        if (hp_folder_claim(&claim, &err) < 0) {
            hp_say(command.name, "%s", err.text);
            return HP_EXIT_FAILURE;
        }
        model_write_rank(model, claim.folder, rank);
    }
    return 0;
}

/* HDF5 serves one thread at a time, so the jobs are processes. */
static int write_run(const struct model *model, const char *folder)
{
    bool failed = false;
    for (int job = 1; job < (int)chosen.jobs; job++) {
        pid_t child = fork();
        if (child == 0)
            _exit(write_share(model, folder, job));
        if (child < 0)
            failed |= write_share(model, folder, job) != 0;
    }
    failed |= write_share(model, folder, 0) != 0;
    for (int status; wait(&status) > 0;)
        failed |= status != 0;
    return failed ? HP_EXIT_FAILURE : 0;
}

int main(int argc, char **argv)
{
    struct hp_error err;
    enum hp_parsed parsed = hp_command_parse(&command, &argc, argv, &err);
    if (parsed == HP_PARSED_HELP || parsed == HP_PARSED_VERSION) {
        hp_command_answer(&command, parsed);
        return 0;
    }
    if (parsed == HP_PARSED_ERROR || check_choices(argc, argv, &err) < 0) {
        hp_say(command.name, "%s", err.text);
        return HP_EXIT_USAGE;
    }
    struct model model = {.ranks = (int)chosen.ranks,
                          .ranks_per_host = (int)chosen.ranks_per_host,
                          .slow_rank = chosen.balanced ? -1 : (int)chosen.slow_rank,
                          .calls = chosen.calls,
                          .seed = chosen.seed,
                          .syncs = chosen.syncs};
    model_init(&model);
    int status = write_run(&model, argv[0]);
    if (status == 0)
        model_print_truth(&model);
    model_deinit(&model);
    return status;
}
