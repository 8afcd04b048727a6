/* One rank of the model, as its recorder would have written it. */
#include "tests/generator/model.h"

#include "runtime/base/memory.h"

#include <stdlib.h>

enum {
    LINE = SYNTHETIC_WORLD + 1, /* the communicator of the rank's line of the grid */
    SAMPLE_NS = 5 * MS,
    KERNELS = 24, /* functions below smooth_grid */
    CALL_NS = POST_NS * 3 / 4,
    PING_NS = 2 * US,
    VALUE_BYTES = 8,
    SALT_SAMPLE = 1,
    SALT_PING,
};

#define STEP "main;run_solver;advance;"

struct paths {
    uint32_t init, split, finalize, irecv, isend, waitall, allreduce, bcast, reduce;
    uint32_t kernels[KERNELS], refine, measure;
};

struct process {
    const struct model *model;
    int number;
    struct synthetic_rank rank;
    struct paths paths;
    int64_t until_sample_ns; /* of CPU time outside calls */
    int64_t next_flush_ns;
    int samples;
};

static void add_paths(struct synthetic_rank *rank, struct paths *paths)
{
    paths->init = synthetic_path(rank, "main;MPI_Init");
    paths->split = synthetic_path(rank, "main;make_grid;MPI_Comm_split");
    paths->finalize = synthetic_path(rank, "main;MPI_Finalize");
    paths->irecv = synthetic_path(rank, STEP "exchange_halos;MPI_Irecv");
    paths->isend = synthetic_path(rank, STEP "exchange_halos;MPI_Isend");
    paths->waitall = synthetic_path(rank, STEP "exchange_halos;MPI_Waitall");
    paths->allreduce = synthetic_path(rank, STEP "has_converged;MPI_Allreduce");
    paths->bcast = synthetic_path(rank, STEP "write_profiles;MPI_Bcast");
    paths->reduce = synthetic_path(rank, STEP "write_profiles;MPI_Reduce");
    paths->refine = synthetic_path(rank, STEP SLOW_FUNCTION);
    paths->measure = synthetic_path(rank, STEP "measure_residual");
    for (int i = 0; i < KERNELS; i++) {
        char *names = hp_format(STEP "smooth_grid;relax_field_%d", i);
        paths->kernels[i] = synthetic_path(rank, names);
        free(names);
    }
}

/* `paths` are equally likely. */
static void compute(struct process *process, const uint32_t *paths, int count, int64_t begin,
                    int64_t end)
{
    while (begin + process->until_sample_ns < end) {
        begin += process->until_sample_ns;
        process->until_sample_ns = SAMPLE_NS;
        int64_t which =
            model_noise(process->model, SALT_SAMPLE, process->number, process->samples++, count);
        synthetic_event(&process->rank, 0, HP_EVENT_SAMPLE, paths[which], begin, SAMPLE_NS);
    }
    process->until_sample_ns -= end - begin;
}

static void collective(struct process *process, uint32_t path, uint32_t object,
                       enum hp_collective kind, int32_t root, int64_t begin, int64_t end)
{
    bool is_root = root == process->number;
    bool sends = kind == HP_COLLECTIVE_ONE_TO_ALL ? is_root : kind != HP_COLLECTIVE_MANAGE;
    bool receives = kind == HP_COLLECTIVE_ALL_TO_ALL ||
                    kind == (is_root ? HP_COLLECTIVE_ALL_TO_ONE : HP_COLLECTIVE_ONE_TO_ALL);
    struct hp_signature call = {.sent = sends ? VALUE_BYTES : 0,
                                .received = receives ? VALUE_BYTES : 0,
                                .path = path,
                                .object = object,
                                .peer = root,
                                .tag = (int32_t)kind,
                                .op = HP_OP_COLLECTIVE};
    synthetic_add(&process->rank, 0, call, begin, end - begin);
}

/* Operations 0 to n - 1 receive from each neighbour, and the next n send. */
static struct hp_signature halo_operation(const struct process *process, int which)
{
    int count = process->model->neighbours;
    bool sends = which >= count;
    struct neighbour other = model_neighbour(process->model, process->number, which % count);
    return (struct hp_signature){.sent = sends ? other.bytes : 0,
                                 .path = sends ? process->paths.isend : process->paths.irecv,
                                 .object = SYNTHETIC_WORLD,
                                 .peer = other.rank,
                                 .tag = sends ? other.tag_out : other.tag_in,
                                 .request = (uint32_t)which + 1,
                                 .op = sends ? HP_OP_SEND : HP_OP_RECV_POST};
}

static void exchange_halos(struct process *process, int64_t begin, int64_t end)
{
    int count = process->model->neighbours;
    for (int i = 0; i < 2 * count; i++, begin += POST_NS) {
        int64_t length = CALL_NS - model_noise(process->model, i, 0, (int)begin, CALL_NS / 4);
        synthetic_add(&process->rank, 0, halo_operation(process, i), begin, length);
    }
    struct hp_signature wait = {.path = process->paths.waitall, .peer = HP_PEER_NONE};
    if (!count)
        synthetic_add(&process->rank, 0, wait, begin, end - begin);
    for (int i = 0; i < 2 * count; i++) {
        struct hp_signature done = wait;
        if (i < count) {
            done = halo_operation(process, i);
            done.path = wait.path;
            done.received = model_neighbour(process->model, process->number, i).bytes;
        }
        done.request = (uint32_t)i + 1;
        done.op = i < count ? HP_OP_RECV : HP_OP_DONE;
        done.kind = i ? HP_EVENT_MORE : HP_EVENT_CALL;
        synthetic_add(&process->rank, 0, done, i ? end : begin, i ? 0 : end - begin);
    }
}

static void write_step(struct process *process, int step)
{
    const struct model *model = process->model;
    const struct paths *paths = &process->paths;
    int number = process->number;
    int64_t smoothed = model_smoothed(model, number, step);
    int64_t refined = model_refined(model, number, step);
    int64_t exchanged = model_exchanged(model, number, step);
    int64_t measured = model_measured(model, number, step);
    int64_t end = model_reduced(model, number, step);
    compute(process, paths->kernels, KERNELS, model_step_begin(model, number, step), smoothed);
    compute(process, &paths->refine, 1, smoothed, refined);
    exchange_halos(process, refined, exchanged);
    compute(process, &paths->measure, 1, exchanged, measured);
    collective(process, paths->allreduce, SYNTHETIC_WORLD, HP_COLLECTIVE_ALL_TO_ALL, HP_PEER_NONE,
               measured, end);
    if (model_has_output(step)) {
        int64_t told = model_broadcast_end(model, number, step);
        collective(process, paths->bcast, SYNTHETIC_WORLD, HP_COLLECTIVE_ONE_TO_ALL, 0,
                   end + POST_NS, told);
        end = model_line_end(model, number, step);
        collective(process, paths->reduce, LINE, HP_COLLECTIVE_ALL_TO_ONE,
                   number - number % model->sides[0], told + POST_NS, end);
    }
    if (end >= process->next_flush_ns) {
        synthetic_flush(&process->rank, end);
        process->next_flush_ns += SECOND;
    }
}

/* A host's first rank measures its parent in the same binomial tree as the wrappers use. */
static void sync_clocks(struct process *process, uint32_t exchange, int64_t begin)
{
    const struct model *model = process->model;
    int host = process->rank.host.number, stride = 1;
    if (!model->syncs || !host || process->number % model->ranks_per_host)
        return;
    for (; 2 * stride <= host; stride *= 2)
        begin += SYNC_LEVEL_NS;
    struct synthetic_host parent = model_host(model, host - stride);
    for (int way = 0; way < 2; way++) {
        int64_t slower = PING_NS + model_noise(model, SALT_PING, host, (int)exchange, PING_NS);
        int64_t there = begin + (way ? slower : PING_NS), back = begin + PING_NS + slower;
        struct hp_sync_row row = {.sent_ns = synthetic_monotonic(&process->rank.host, begin),
                                  .peer_ns = synthetic_monotonic(&parent, there),
                                  .received_ns = synthetic_monotonic(&process->rank.host, back),
                                  .peer = parent.number * model->ranks_per_host,
                                  .exchange = exchange};
        hp_writer_append(process->rank.writer, HP_TABLE_SYNCS, &row, 1);
        begin = back;
    }
}

static void manage(struct process *process, uint32_t path, int64_t begin, int64_t end)
{
    collective(process, path, SYNTHETIC_WORLD, HP_COLLECTIVE_MANAGE, HP_PEER_NONE, begin, end);
}

void model_write_rank(const struct model *model, const char *folder, int rank)
{
    struct synthetic_host host = model_host(model, rank / model->ranks_per_host);
    struct process process = {.model = model,
                              .number = rank,
                              .until_sample_ns =
                                  model_noise(model, SALT_SAMPLE, rank, -1, SAMPLE_NS),
                              .next_flush_ns = SECOND};
    synthetic_begin(&process.rank, folder, rank, model->ranks, &host);
    hp_writer_metadata(process.rank.writer, "program", "halo");
    hp_writer_metadata(process.rank.writer, "command", "./halo");
    hp_writer_metadata(process.rank.writer, "sample_rate", "200");
    add_paths(&process.rank, &process.paths);
    int first = rank - rank % model->sides[0];
    synthetic_object(&process.rank, LINE, (uint64_t)LINE + (uint64_t)first,
                     (struct hp_member_row){first, 1, model->sides[0]});

    sync_clocks(&process, 0, INIT_END_NS / 2);
    manage(&process, process.paths.init, US, INIT_END_NS);
    manage(&process, process.paths.split, INIT_END_NS + US, model_step_begin(model, rank, 0));
    for (int step = 0; step < model->steps; step++)
        write_step(&process, step);
    sync_clocks(&process, 1, model->step_ends[model->steps - 1] + MS);
    int64_t end = model_end(model);
    manage(&process, process.paths.finalize, model_step_begin(model, rank, model->steps) + US, end);
    synthetic_event(&process.rank, 0, HP_EVENT_THREAD_END, HP_NONE, end + US, 0);
    synthetic_flush(&process.rank, end + US);
    hp_writer_destroy(process.rank.writer);
}
