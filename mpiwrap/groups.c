#include "mpiwrap/groups.h"

#include "runtime/base/map.h"

#include <stdlib.h>

enum {
    ROWS_PER_RECORD = 128
};

static MPI_Group world_group;
static int32_t world_offset;
static bool started;

void hp_groups_start(MPI_Group world, int32_t offset)
{
    world_group = world;
    world_offset = offset;
    started = world != MPI_GROUP_NULL;
}

/* Open MPI translates each rank by a linear search, so the world's own group is spared that. */
static bool translate(MPI_Group handle, struct hp_group *group)
{
    int *own = malloc((size_t)group->size * sizeof *own);
    for (int i = 0; own && i < group->size; i++)
        own[i] = group->ranks[i] = i;
    bool done = own && (handle == world_group ||
                        HP_REAL(Group_translate_ranks)(handle, group->size, own, world_group,
                                                       group->ranks) == MPI_SUCCESS);
    free(own);
    return done;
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

void hp_group_announce(struct hp_call *call, const struct hp_group *group)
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
