#include "merge/team.h"

#include "runtime/base/memory.h"

#include <pthread.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>

enum {
    POLITE_WORKERS = 16, /* a login node is shared */
    MAX_WORKERS = 256,
};

struct mailbox {
    char *bytes;
    size_t size, capacity;
    char padding[64]; /* keeps different workers' counters off one cache line */
};

/* What others read exists twice and is used in turn, so a collective call needs one barrier. */
struct member {
    struct hp_worker worker;
    pthread_t thread;
    struct mailbox *outboxes[2];
    int64_t values[2][HP_TEAM_MAX_VALUES];
    unsigned mail_turn, value_turn;
};

struct hp_team {
    void (*work)(struct hp_worker *worker, void *context);
    void *context;
    struct member *members;
    pthread_mutex_t gate; /* held until it is known how many threads could be started */
    pthread_barrier_t barrier;
};

unsigned hp_team_size(unsigned wanted, size_t ranks)
{
    if (!wanted) {
        cpu_set_t cpus;
        int allowed = sched_getaffinity(0, sizeof cpus, &cpus) == 0 ? CPU_COUNT(&cpus) : INT32_MAX;
        wanted = (unsigned)HP_MIN(allowed, POLITE_WORKERS);
    }
    wanted = HP_MIN(wanted, MAX_WORKERS);
    return (unsigned)HP_MAX(HP_MIN(wanted, ranks), 1);
}

static void *run_member(void *argument)
{
    struct hp_worker *worker = argument;
    pthread_mutex_lock(&worker->team->gate);
    pthread_mutex_unlock(&worker->team->gate);
    worker->team->work(worker, worker->team->context);
    return NULL;
}

static void free_outboxes(struct member *member)
{
    for (int turn = 0; turn < 2; turn++) {
        for (unsigned to = 0; to < member->worker.count; to++)
            free(member->outboxes[turn][to].bytes);
        free(member->outboxes[turn]);
    }
}

void hp_team_run(unsigned count, void (*work)(struct hp_worker *worker, void *context),
                 void *context)
{
    struct hp_team team = {.work = work, .context = context, .gate = PTHREAD_MUTEX_INITIALIZER};
    team.members = hp_alloc(count, sizeof *team.members);
    for (unsigned i = 0; i < count; i++)
        team.members[i].worker = (struct hp_worker){.index = i, .team = &team};

    pthread_mutex_lock(&team.gate);
    unsigned started = 1;
    while (started < count && pthread_create(&team.members[started].thread, NULL, run_member,
                                             &team.members[started].worker) == 0)
        started++;
    for (unsigned i = 0; i < started; i++) {
        team.members[i].worker.count = started;
        for (int turn = 0; turn < 2; turn++)
            team.members[i].outboxes[turn] = hp_alloc(started, sizeof(struct mailbox));
    }
    pthread_barrier_init(&team.barrier, NULL, started);
    pthread_mutex_unlock(&team.gate);

    work(&team.members[0].worker, context);
    for (unsigned i = 1; i < started; i++)
        pthread_join(team.members[i].thread, NULL);
    for (unsigned i = 0; i < started; i++)
        free_outboxes(&team.members[i]);
    pthread_barrier_destroy(&team.barrier);
    free(team.members);
}

void hp_worker_post(struct hp_worker *worker, unsigned to, const void *record, size_t size)
{
    struct member *self = &worker->team->members[worker->index];
    struct mailbox *box = &self->outboxes[self->mail_turn][to];
    if (box->size + size > box->capacity)
        box->bytes = hp_grow(box->bytes, &box->capacity, box->size + size, 1);
    memcpy(box->bytes + box->size, record, size);
    box->size += size;
}

void hp_worker_exchange(struct hp_worker *worker,
                        void (*deliver)(void *context, const void *records, size_t size),
                        void *context)
{
    struct hp_team *team = worker->team;
    struct member *self = &team->members[worker->index];
    unsigned turn = self->mail_turn;
    pthread_barrier_wait(&team->barrier);
    self->mail_turn = !turn;
    for (unsigned to = 0; to < worker->count; to++)
        self->outboxes[!turn][to].size = 0;
    for (unsigned from = 0; from < worker->count; from++) {
        const struct mailbox *box = &team->members[from].outboxes[turn][worker->index];
        if (box->size)
            deliver(context, box->bytes, box->size);
    }
}

void hp_worker_minimum(struct hp_worker *worker, int64_t *values, size_t count)
{
    struct hp_team *team = worker->team;
    struct member *self = &team->members[worker->index];
    unsigned turn = self->value_turn;
    self->value_turn = !turn;
    memcpy(self->values[turn], values, count * sizeof *values);
    pthread_barrier_wait(&team->barrier);
    for (unsigned from = 0; from < worker->count; from++)
        for (size_t i = 0; i < count; i++)
            values[i] = HP_MIN(values[i], team->members[from].values[turn][i]);
}
