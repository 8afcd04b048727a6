/* large-groups RANKS: mpiwrap/groups.c on a mock for the groups of a large job. Like Open MPI,
 * the mock finds each member by a linear search. Prints, for each shape of group, the
 * comparisons that it took, and fails if a member comes out wrong. */
#include "mpiwrap/groups.h"

#include <stdio.h>
#include <stdlib.h>

struct ompi_group_t {
    int size, processes[];
};

const struct hp_probe_api *hp_api;
static long comparisons, live_groups;

static MPI_Group make(int size)
{
    MPI_Group group = malloc(sizeof *group + (size_t)size * sizeof(int));
    group->size = size;
    live_groups++;
    return group;
}

static int get_size(MPI_Group group, int *size)
{
    *size = group->size;
    return MPI_SUCCESS;
}

static int destroy(MPI_Group *group)
{
    free(*group);
    live_groups--;
    return MPI_SUCCESS;
}

static int include(MPI_Group group, int count, const int ranks[], MPI_Group *made)
{
    *made = make(count);
    for (int i = 0; i < count; i++) {
        if (ranks[i] < 0 || ranks[i] >= group->size)
            abort();
        (*made)->processes[i] = group->processes[ranks[i]];
    }
    return MPI_SUCCESS;
}

static int translate(MPI_Group from, int count, const int ranks[], MPI_Group to, int places[])
{
    for (int i = 0; i < count; i++) {
        int place = 0;
        if (ranks[i] >= from->size)
            abort();
        while (place < to->size && to->processes[place] != from->processes[ranks[i]])
            place++;
        comparisons += place + 1;
        places[i] = place < to->size ? place : MPI_UNDEFINED;
    }
    return MPI_SUCCESS;
}

__typeof__(PMPI_Group_size) *hp_real_Group_size = get_size;
__typeof__(PMPI_Group_free) *hp_real_Group_free = destroy;
__typeof__(PMPI_Group_incl) *hp_real_Group_incl = include;
__typeof__(PMPI_Group_translate_ranks) *hp_real_Group_translate_ranks = translate;

/* `member` is an expression in i. Processes from `ranks` on are those of another job. */
#define CHECK(name, size, member)                                                                  \
    do {                                                                                           \
        MPI_Group handle = make(size);                                                             \
        for (int i = 0; i < (size); i++)                                                           \
            handle->processes[i] = (member);                                                       \
        comparisons = 0;                                                                           \
        struct hp_group *group = hp_group_adopt(handle);                                           \
        for (int i = 0; i < (size); i++)                                                           \
            if (hp_group_member(group, i) != ((member) < ranks ? (member) : HP_PEER_FOREIGN))      \
                return fprintf(stderr, "member %d of %s is wrong\n", i, name), 1;                  \
        hp_group_release(group);                                                                   \
        printf("%s %ld\n", name, comparisons);                                                     \
    } while (0)

int main(int argc, char **argv)
{
    int ranks = argc == 2 ? (int)strtol(argv[1], NULL, 10) : 0;
    MPI_Group world = make(ranks);
    for (int i = 0; i < ranks; i++)
        world->processes[i] = i;
    hp_groups_start(world, 0);
    CHECK("all", ranks, i);
    CHECK("reversed", ranks, ranks - 1 - i);
    CHECK("column", ranks / 8, 8 * i + 3);
    CHECK("rotated", ranks, (i + ranks / 3) % ranks);
    CHECK("uneven", ranks / 3, 3 * i + i % 7 % 3);
    CHECK("blocks", 100, i / 10 * 37 + i % 10);
    CHECK("scattered", 100, i * i * i % 101);
    CHECK("joined", 100, ranks - 50 + i);
    CHECK("one", 1, 7);
    return live_groups != 1;
}
