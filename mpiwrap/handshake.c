#include "mpiwrap/handshake.h"

#include "mpiwrap/call.h"
#include "runtime/format/folder.h"

#include <errno.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    TAG = 32767, /* the highest that every MPI allows */
    PARENT = 0,  /* the other two edges go to children */
    EDGES = 3,
    PATH_ROOM = PATH_MAX + 32
};

static struct edge {
    int peer, lower; /* the edge is named after its lower end */
    enum {
        ABSENT,
        MADE,
        AGREED
    } state;
} edges[EDGES];

static const char *path_of(char path[PATH_ROOM], const struct edge *edge, const char *suffix)
{
    snprintf(path, PATH_ROOM, "%s/.edge-%d%s", hp_api->setup->folder, edge->lower, suffix);
    return path;
}

void hp_handshake_offer(void)
{
    int rank = hp_api->setup->rank, size = hp_api->setup->size;
    char path[PATH_ROOM];
    for (int i = 0; i < EDGES; i++) {
        struct edge *edge = &edges[i];
        edge->lower = i == PARENT ? rank : 2 * rank + i;
        edge->peer = i == PARENT ? (rank - 1) / 2 : edge->lower;
        edge->state = ABSENT;
        if (edge->lower == 0 || edge->lower >= size)
            continue;
        if (mkdir(path_of(path, edge, ""), 0777) == 0)
            edge->state = MADE;
        else if (errno == EEXIST && mkdir(path_of(path, edge, "/met"), 0777) == 0)
            edge->state = AGREED;
    }
}

static void settle(struct edge *edge)
{
    char path[PATH_ROOM];
    if (edge->state != MADE)
        return;
    bool marked = rmdir(path_of(path, edge, "")) != 0 && (errno == ENOTEMPTY || errno == EEXIST);
    edge->state = marked ? AGREED : ABSENT;
    if (marked) {
        rmdir(path_of(path, edge, "/met"));
        rmdir(path_of(path, edge, ""));
    }
}

/* In a folder left by a killed launch with the same id, an edge may be that launch's. */
static bool edges_are_valid(void)
{
    int rank = -1, size = -1;
    char path[PATH_ROOM];
    HP_REAL(Comm_rank)(MPI_COMM_WORLD, &rank);
    HP_REAL(Comm_size)(MPI_COMM_WORLD, &size);
    snprintf(path, sizeof path, "%s/" HP_FOLDER_CLOSED, hp_api->setup->folder);
    return rank == hp_api->setup->rank && size == hp_api->setup->size && access(path, F_OK) != 0;
}

bool hp_handshake_conclude(bool *vote)
{
    for (int i = 0; i < EDGES; i++)
        settle(&edges[i]);
    if (!edges_are_valid())
        return false;
    int tally[2] = {1, *vote}, below[2]; /* ranks, and those in favour */
    for (int i = PARENT + 1; i < EDGES; i++) {
        if (edges[i].state != AGREED)
            continue;
        HP_REAL(Recv)(below, 2, MPI_INT, edges[i].peer, TAG, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        tally[0] += below[0];
        tally[1] += below[1];
    }
    int parent = edges[PARENT].peer;
    if (edges[PARENT].state == AGREED) {
        HP_REAL(Send)(tally, 2, MPI_INT, parent, TAG, MPI_COMM_WORLD);
        HP_REAL(Recv)(tally, 2, MPI_INT, parent, TAG, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    }
    for (int i = PARENT + 1; i < EDGES; i++)
        if (edges[i].state == AGREED)
            HP_REAL(Send)(tally, 2, MPI_INT, edges[i].peer, TAG, MPI_COMM_WORLD);
    *vote = tally[1] == tally[0];
    return tally[0] == hp_api->setup->size;
}
