#include "mpiwrap/groups.h"

#include "runtime/base/map.h"
#include "runtime/base/memory.h"

#include <stdlib.h>

enum {
    ROWS_PER_RECORD = 128,
    MAX_GUESSES = 32
};

static MPI_Group world_group;
static int32_t world_offset;
static int world_size;
static bool started;

void hp_groups_start(MPI_Group world, int32_t offset)
{
    world_group = world;
    world_offset = offset;
    started = world != MPI_GROUP_NULL;
    if (started)
        HP_REAL(Group_size)(world, &world_size);
}

static bool look_up(MPI_Group handle, int at, int count, MPI_Group other, int *places)
{
    int own[MAX_GUESSES];
    for (int i = 0; i < count; i++)
        own[i] = at + i;
    return HP_REAL(Group_translate_ranks)(handle, count, own, other, places) == MPI_SUCCESS;
}

#if defined(OPEN_MPI)

/* Seeks `count` members from `at` among the `guessed` ranks that go on from the member before by
 * `stride`. Fills them in up to the first that is not there, and returns their number. */
static int seek_among(MPI_Group handle, int32_t *ranks, int at, int count, int guessed, int stride)
{
    int guesses[MAX_GUESSES], places[MAX_GUESSES], made = 0, found = 0;
    for (int64_t next = (int64_t)ranks[at - 1] + stride;
         made < guessed && next >= 0 && next < world_size; next += stride)
        guesses[made++] = (int)next;
    MPI_Group small;
    if (!made || HP_REAL(Group_incl)(world_group, made, guesses, &small) != MPI_SUCCESS)
        return 0;
    if (look_up(handle, at, count, small, places))
        for (; found < count && places[found] != MPI_UNDEFINED; found++)
            ranks[at + found] = guesses[places[found]];
    HP_REAL(Group_free)(&small);
    return found;
}

/* Open MPI finds each member by a linear search of the other group, which for a grid of all ranks
 * would cost every rank the square of their number. So members are first sought in small groups of
 * guesses: ranks that keep the spacing, and then the ranks that come next. */
static int translate_some(MPI_Group handle, int32_t *ranks, int at, int count)
{
    int found = 0;
    if (at >= 2 && ranks[at - 1] != MPI_UNDEFINED && ranks[at - 2] != MPI_UNDEFINED) {
        int stride = ranks[at - 1] - ranks[at - 2];
        found = seek_among(handle, ranks, at, count, count, stride);
        if (!found)
            found = seek_among(handle, ranks, at, count, MAX_GUESSES, 1);
    }
    return found ? found : look_up(handle, at, 1, world_group, ranks + at);
}

#else

/* MPICH translates into the world's group by arithmetic. */
static int translate_some(MPI_Group handle, int32_t *ranks, int at, int count)
{
    return look_up(handle, at, count, world_group, ranks + at) ? count : 0;
}

#endif

static bool translate(MPI_Group handle, struct hp_group *group)
{
    int at = 0;
    for (; handle == world_group && at < group->size; at++)
        group->ranks[at] = at;
    for (int found = 1; found && at < group->size; at += found)
        found = translate_some(handle, group->ranks, at,
                               HP_MIN(HP_MIN(2 * found, MAX_GUESSES), group->size - at));
    return at == group->size;
}

static struct hp_group *summarise(struct hp_group *group)
{
    int32_t *ranks = group->ranks;
    for (int i = 0; i < group->size; i++) {
        ranks[i] = ranks[i] == MPI_UNDEFINED ? HP_PEER_FOREIGN : ranks[i] + world_offset;
        group->hash = hp_hash_mix(group->hash, (uint64_t)ranks[i]);
        group->irregular |= i > 1 && ranks[i] - ranks[i - 1] != ranks[1] - ranks[0];
    }
    group->first = ranks[0];
    group->stride = group->size > 1 ? ranks[1] - ranks[0] : 1;
    struct hp_group *smaller = group->irregular ? NULL : realloc(group, sizeof *group);
    return smaller ? smaller : group;
}

struct hp_group *hp_group_adopt(MPI_Group handle)
{
    int size = 0;
    HP_REAL(Group_size)(handle, &size);
    struct hp_group *group =
        started && size > 0 ? calloc(1, sizeof *group + (size_t)size * sizeof(int32_t)) : NULL;
    if (group) {
        group->references = 1;
        group->size = size;
    }
    bool translated = group && translate(handle, group);
    HP_REAL(Group_free)(&handle);
    if (translated)
        return summarise(group);
    free(group);
    return NULL;
}

struct hp_group *hp_group_share(struct hp_group *group)
{
    if (group)
        group->references++;
    return group;
}

void hp_group_release(struct hp_group *group)
{
    if (group && --group->references == 0)
        free(group);
}

/* The longest evenly spaced run from `at`. Foreign members run only with each other. */
static struct hp_member_row run_from(const struct hp_group *group, int at)
{
    struct hp_member_row run = {hp_group_member(group, at), 0, 1};
    for (int32_t last = run.first; at + run.count < group->size; run.count++) {
        int32_t next = hp_group_member(group, at + run.count);
        if ((next < 0) != (last < 0) || (run.count > 1 && next - last != run.stride))
            break;
        run.stride = next - last;
        last = next;
    }
    return run;
}

void hp_group_record(struct hp_mpi_call *call, const struct hp_group *group)
{
    struct hp_member_row rows[ROWS_PER_RECORD];
    size_t count = 0;
    for (int at = 0; group && at < group->size;) {
        rows[count] = run_from(group, at);
        at += rows[count++].count;
        if (count == ROWS_PER_RECORD || at == group->size) {
            hp_api->append(call->thread, HP_RECORD_MEMBERS,
                           &(struct iovec){rows, count * sizeof *rows}, 1);
            count = 0;
        }
    }
}
