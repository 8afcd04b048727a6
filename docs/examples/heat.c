/* Heat conduction in a plate, cut into equal strips of rows, one for each rank.
 *
 * The strips are equal but the work is not: a flame burns three fifths of the way down the plate,
 * and only its cells need chemistry. With four ranks, rank 2 spends its time in burn_fuel while the
 * others wait for it. */
#include <math.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    ROWS = 1024,
    COLUMNS = 1024,
    FLAME_BEGIN = 580,
    FLAME_END = 660,
    STEPS = 300,
    CHEMISTRY_STEPS = 4,
};

/* Rows 1 to `rows` are this rank's; rows 0 and `rows` + 1 are copies of its neighbours' edges. */
struct strip {
    int first_row, rows;
    int above, below;
    double (*heat)[COLUMNS], (*next)[COLUMNS];
};

/* In a real solver these functions would be too large to inline. */
#define NOINLINE __attribute__((noinline))

static NOINLINE void exchange_edges(struct strip *strip)
{
    MPI_Sendrecv(strip->heat[1], COLUMNS, MPI_DOUBLE, strip->above, 0, strip->heat[strip->rows + 1],
                 COLUMNS, MPI_DOUBLE, strip->below, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    MPI_Sendrecv(strip->heat[strip->rows], COLUMNS, MPI_DOUBLE, strip->below, 1, strip->heat[0],
                 COLUMNS, MPI_DOUBLE, strip->above, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

static NOINLINE void conduct_heat(struct strip *strip)
{
    double(*heat)[COLUMNS] = strip->heat;
    for (int i = 1; i <= strip->rows; i++)
        for (int j = 1; j < COLUMNS - 1; j++)
            strip->next[i][j] =
                (heat[i - 1][j] + heat[i + 1][j] + heat[i][j - 1] + heat[i][j + 1]) / 4;
    strip->heat = strip->next;
    strip->next = heat;
}

static NOINLINE void burn_fuel(struct strip *strip)
{
    for (int i = 1; i <= strip->rows; i++) {
        int row = strip->first_row + i - 1;
        if (row < FLAME_BEGIN || row >= FLAME_END)
            continue;
        for (int j = 1; j < COLUMNS - 1; j++) {
            double heat = strip->heat[i][j];
            for (int k = 0; k < CHEMISTRY_STEPS; k++)
                heat += 1 / sqrt(1 + heat * heat) / (1 + heat);
            strip->heat[i][j] = heat;
        }
    }
}

static NOINLINE double hottest_cell(const struct strip *strip)
{
    double here = 0, anywhere;
    for (int i = 1; i <= strip->rows; i++)
        if (strip->heat[i][COLUMNS / 2] > here)
            here = strip->heat[i][COLUMNS / 2];
    MPI_Allreduce(&here, &anywhere, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
    return anywhere;
}

int main(int argc, char **argv)
{
    int rank, size;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);

    struct strip strip = {
        .first_row = ROWS * rank / size,
        .rows = ROWS * (rank + 1) / size - ROWS * rank / size,
        .above = rank > 0 ? rank - 1 : MPI_PROC_NULL,
        .below = rank < size - 1 ? rank + 1 : MPI_PROC_NULL,
    };
    strip.heat = calloc(strip.rows + 2, sizeof *strip.heat);
    strip.next = calloc(strip.rows + 2, sizeof *strip.next);
    if (!strip.heat || !strip.next) {
        perror("heat");
        abort();
    }

    double hottest = 0;
    for (int step = 0; step < STEPS; step++) {
        exchange_edges(&strip);
        conduct_heat(&strip);
        burn_fuel(&strip);
        hottest = hottest_cell(&strip);
    }
    if (rank == 0)
        printf("heat: after %d steps the hottest cell is at %.3f\n", STEPS, hottest);

    free(strip.heat);
    free(strip.next);
    return MPI_Finalize();
}
