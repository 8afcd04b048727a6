#include "tests/generator/model.h"

#include "runtime/base/map.h"
#include "runtime/base/memory.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    SMOOTH_NS = 1500 * US,
    REFINE_NS = 1000 * US,
    MEASURE_NS = 200 * US,
    UNEVENNESS = 20, /* computing takes up to one part in this many longer */
    NEAR_LATENCY_NS = 1 * US,
    FAR_LATENCY_NS = 3 * US,
    JITTER_NS = 2 * US,
    FACE_BYTES = 32 * 1024,
    MAX_DRIFT_PPM = 50,
    CALLS_OUTSIDE_STEPS = 3, /* MPI_Init, MPI_Comm_split and MPI_Finalize */
    MAX_SYNC_LEVELS = 32,
};

enum salt {
    SALT_OFFSET = 100,
    SALT_DRIFT,
    SALT_WALL,
    SALT_SMOOTH,
    SALT_MEASURE,
    SALT_ARRIVAL,
    SALT_LEAVE,
};

int64_t model_noise(const struct model *model, int salt, int rank, int step, int64_t limit)
{
    uint64_t hash = hp_hash_mix(hp_hash_mix(model->seed, (uint64_t)salt), (uint64_t)rank);
    hash = hp_hash_mix(hp_hash_mix(hash, (uint64_t)step), 0);
    return (int64_t)(hash % (uint64_t)limit);
}

struct synthetic_host model_host(const struct model *model, int host)
{
    struct synthetic_host clock = {.number = host, .cycles = true};
    if (host == 0)
        return clock;
    int64_t drift_ppb = model_noise(model, SALT_DRIFT, host, 0, 2 * MAX_DRIFT_PPM * 1000L);
    clock.offset_ns = model_noise(model, SALT_OFFSET, host, 0, 2 * HOUR) - HOUR;
    clock.drift_ppm = (double)drift_ppb / 1000 - MAX_DRIFT_PPM;
    clock.wall_error_ns = model_noise(model, SALT_WALL, host, 0, 2 * MS) - MS;
    return clock;
}

/* An axis of one rank has no neighbours along it. */
struct neighbour model_neighbour(const struct model *model, int rank, int which)
{
    int axis = which / 2, stride = 1, side = model->sides[axis];
    for (int i = 0; i < axis; i++)
        stride *= model->sides[i];
    int place = rank / stride % side;
    int other = (place + (which % 2 ? 1 : side - 1)) % side;
    return (struct neighbour){.rank = rank + (other - place) * stride,
                              .tag_out = which,
                              .tag_in = which ^ 1,
                              .bytes = (uint64_t)FACE_BYTES << axis};
}

int64_t model_reduced(const struct model *model, int rank, int step)
{
    return model->step_ends[step] + model->tree_ns +
           model_noise(model, SALT_LEAVE, rank, step, JITTER_NS);
}

int64_t model_broadcast_end(const struct model *model, int rank, int step)
{
    int64_t own = model_reduced(model, rank, step), root = model_reduced(model, 0, step);
    return HP_MAX(own, root) + POST_NS + model->tree_ns;
}

/* Only the first rank of a line, the root, waits for the others. */
int64_t model_line_end(const struct model *model, int rank, int step)
{
    int64_t latest = model_broadcast_end(model, rank, step);
    for (int i = 1; rank % model->sides[0] == 0 && i < model->sides[0]; i++)
        latest = HP_MAX(latest, model_broadcast_end(model, rank + i, step));
    return latest + POST_NS + FAR_LATENCY_NS;
}

int64_t model_step_begin(const struct model *model, int rank, int step)
{
    if (step == 0)
        return INIT_END_NS + MS;
    return model_has_output(step - 1) ? model_line_end(model, rank, step - 1)
                                      : model_reduced(model, rank, step - 1);
}

int64_t model_smoothed(const struct model *model, int rank, int step)
{
    return model_step_begin(model, rank, step) + SMOOTH_NS +
           model_noise(model, SALT_SMOOTH, rank, step, SMOOTH_NS / UNEVENNESS);
}

int64_t model_refined(const struct model *model, int rank, int step)
{
    return model_smoothed(model, rank, step) + (rank == model->slow_rank ? REFINE_NS : 0);
}

int64_t model_exchanged(const struct model *model, int rank, int step)
{
    int64_t end = model_refined(model, rank, step) + (2L * model->neighbours + 1) * POST_NS;
    for (int i = 0; i < model->neighbours; i++) {
        struct neighbour other = model_neighbour(model, rank, i);
        bool near = other.rank / model->ranks_per_host == rank / model->ranks_per_host;
        int64_t sent = model_refined(model, other.rank, step) +
                       (int64_t)(model->neighbours + other.tag_in) * POST_NS;
        end = HP_MAX(end, sent + (near ? NEAR_LATENCY_NS : FAR_LATENCY_NS));
    }
    return end + model_noise(model, SALT_ARRIVAL, rank, step, JITTER_NS);
}

int64_t model_measured(const struct model *model, int rank, int step)
{
    return model_exchanged(model, rank, step) + MEASURE_NS +
           model_noise(model, SALT_MEASURE, rank, step, MEASURE_NS / UNEVENNESS);
}

int64_t model_end(const struct model *model)
{
    return model->step_ends[model->steps - 1] + MS + (int64_t)MAX_SYNC_LEVELS * SYNC_LEVEL_NS;
}

/* Each prime factor, from the largest, goes to the shortest side. The longest side comes first. */
static void choose_sides(struct model *model)
{
    int *sides = model->sides;
    sides[0] = sides[1] = sides[2] = 1;
    for (int left = model->ranks; left > 1;) {
        int largest = left;
        for (int factor = 2; factor * factor <= largest; factor++)
            while (largest % factor == 0 && largest > factor)
                largest /= factor;
        left /= largest;
        sides[AXES - 1] *= largest;
        for (int i = AXES - 1; i > 0 && sides[i] > sides[i - 1]; i--) {
            int longer = sides[i];
            sides[i] = sides[i - 1];
            sides[i - 1] = longer;
        }
    }
    for (int axis = 0; axis < AXES; axis++)
        model->neighbours += sides[axis] > 1 ? 2 : 0;
}

static uint64_t calls_of_a_rank(const struct model *model, uint64_t steps)
{
    uint64_t per_step = 2 * (uint64_t)model->neighbours + 2;
    return CALLS_OUTSIDE_STEPS + steps * per_step + steps / OUTPUT_INTERVAL * 2;
}

void model_init(struct model *model)
{
    choose_sides(model);
    model->hosts = (model->ranks + model->ranks_per_host - 1) / model->ranks_per_host;
    for (int reached = 1; reached < 2 * model->ranks; reached *= 2)
        model->tree_ns += FAR_LATENCY_NS;
    model->steps = 1;
    while (calls_of_a_rank(model, (uint64_t)model->steps) * (uint64_t)model->ranks < model->calls)
        model->steps++;
    model->step_ends = hp_alloc((size_t)model->steps, sizeof *model->step_ends);
    for (int step = 0; step < model->steps; step++) {
        for (int rank = 0; rank < model->ranks; rank++) {
            int64_t entry = model_measured(model, rank, step);
            model->step_ends[step] = HP_MAX(model->step_ends[step], entry);
        }
    }
}

void model_deinit(struct model *model)
{
    free(model->step_ends);
}

void model_print_truth(const struct model *model)
{
    uint64_t ranks = (uint64_t)model->ranks, steps = (uint64_t)model->steps;
    uint64_t lines = ranks / (uint64_t)model->sides[0];
    printf("{\"ranks\": %d, \"grid\": [%d, %d, %d], \"steps\": %d,\n", model->ranks,
           model->sides[0], model->sides[1], model->sides[2], model->steps);
    printf(" \"mpi_calls\": %" PRIu64 ", \"messages\": %" PRIu64 ", \"collectives\": %" PRIu64
           ",\n",
           ranks * calls_of_a_rank(model, steps), ranks * steps * (uint64_t)model->neighbours,
           CALLS_OUTSIDE_STEPS + steps + steps / OUTPUT_INTERVAL * (1 + lines));
    if (model->slow_rank >= 0)
        printf(" \"slow_rank\": %d, \"slow_function\": \"%s\", \"slow_s\": %.6f,\n",
               model->slow_rank, SLOW_FUNCTION, (double)steps * REFINE_NS / SECOND);
    printf(" \"hosts\": [");
    for (int i = 0; i < model->hosts; i++) {
        struct synthetic_host host = model_host(model, i);
        printf("%s\n  {\"host\": \"node%d\", \"offset_ns\": %" PRId64 ", \"drift_ppm\": %.3f}",
               i ? "," : "", i, host.offset_ns, host.drift_ppm);
    }
    printf("]}\n");
}
