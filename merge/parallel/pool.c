/* Worker w is thread w / P of process w % P, where P is the number of processes. So an item's
 * process does not depend on the number of threads. */
#include "merge/parallel/pool.h"

#include "merge/parallel/barrier.h"
#include "merge/parallel/transport.h"
#include "runtime/base/memory.h"

#include <pthread.h>
#include <sched.h>
#include <stdlib.h>

enum {
    POLITE_THREADS = 16, /* a login node is shared */
    MAX_THREADS = 256,
};

/* Mail from a worker of another process, inside the team's `incoming`. */
struct letter {
    const void *records;
    size_t size;
};

/* What others read exists twice and is used in turn, so that within one process a collective call
 * needs one barrier. */
struct member {
    struct hp_worker worker;
    pthread_t thread;
    struct hp_send_buffer *outboxes[2];
    struct letter *letters; /* by sender */
    int64_t values[2][HP_ALLREDUCE_MAX_VALUES];
    unsigned mail_turn, value_turn;
};

struct hp_pool {
    void (*work)(struct hp_worker *worker, void *context);
    void *context;
    const struct hp_transport *network;
    struct member *members;
    unsigned threads;
    _Atomic size_t taken;
    pthread_mutex_t gate;     /* held until it is known how many threads could be started */
    _Atomic unsigned arrived; /* at the barrier, which the last one opens */
    struct hp_barrier barrier;
    struct hp_bytes *outgoing, *incoming; /* by process */
    int64_t reduced[HP_ALLREDUCE_MAX_VALUES];
};

static _Thread_local const struct hp_worker *current;

unsigned hp_pool_size(unsigned wanted, size_t items)
{
    unsigned processes = hp_transport()->count;
    if (!wanted)
        wanted = HP_MIN(hp_transport()->cores, POLITE_THREADS);
    if (!wanted) {
        cpu_set_t cpus;
        int allowed = sched_getaffinity(0, sizeof cpus, &cpus) == 0 ? CPU_COUNT(&cpus) : INT32_MAX;
        wanted = (unsigned)HP_MIN(allowed, POLITE_THREADS);
    }
    wanted = HP_MIN(wanted, MAX_THREADS);
    return (unsigned)HP_MAX(HP_MIN(wanted, (items + processes - 1) / processes), 1);
}

bool hp_worker_next_owned(struct hp_worker *worker, size_t count, size_t *item)
{
    *item = worker->team->taken++ * hp_transport()->count + hp_transport()->index;
    return *item < count;
}

const struct hp_worker *hp_worker_self(void)
{
    return current;
}

static void *run_member(void *argument)
{
    struct member *member = argument;
    struct hp_pool *team = member->worker.team;
    pthread_mutex_lock(&team->gate);
    pthread_mutex_unlock(&team->gate);
    if (member < team->members + team->threads) {
        current = &member->worker;
        team->work(&member->worker, team->context);
        current = NULL;
    }
    return NULL;
}

static void member_init(struct member *member, struct hp_pool *team, unsigned thread)
{
    struct hp_worker *worker = &member->worker;
    worker->index = thread * team->network->count + team->network->index;
    worker->count = team->threads * team->network->count;
    for (int turn = 0; turn < 2; turn++)
        member->outboxes[turn] = hp_alloc(worker->count, sizeof(struct hp_send_buffer));
    member->letters = hp_alloc(worker->count, sizeof *member->letters);
    worker->outboxes = member->outboxes[0];
}

static void member_deinit(struct member *member)
{
    for (int turn = 0; turn < 2; turn++) {
        for (unsigned to = 0; to < member->worker.count; to++)
            free(member->outboxes[turn][to].bytes);
        free(member->outboxes[turn]);
    }
    free(member->letters);
}

void hp_pool_run(unsigned threads, void (*work)(struct hp_worker *worker, void *context),
                 void *context)
{
    struct hp_pool team = {.work = work,
                           .context = context,
                           .network = hp_transport(),
                           .members = hp_alloc(threads, sizeof *team.members),
                           .gate = PTHREAD_MUTEX_INITIALIZER,
                           .outgoing = hp_transport_buffers(),
                           .incoming = hp_transport_buffers()};
    for (unsigned i = 0; i < threads; i++)
        team.members[i].worker.team = &team;

    pthread_mutex_lock(&team.gate);
    unsigned started = 1;
    while (started < threads && pthread_create(&team.members[started].thread, NULL, run_member,
                                               &team.members[started]) == 0)
        started++;
    int64_t fewest = started;
    hp_allreduce_min(&fewest, 1);
    team.threads = (unsigned)fewest;
    for (unsigned i = 0; i < team.threads; i++)
        member_init(&team.members[i], &team, i);
    pthread_mutex_unlock(&team.gate);

    run_member(&team.members[0]);
    for (unsigned i = 1; i < started; i++)
        pthread_join(team.members[i].thread, NULL);
    for (unsigned i = 0; i < team.threads; i++)
        member_deinit(&team.members[i]);
    hp_transport_free_buffers(team.outgoing);
    hp_transport_free_buffers(team.incoming);
    free(team.members);
}

void hp_send_buffer_grow(struct hp_send_buffer *box, size_t more)
{
    box->bytes = hp_grow(box->bytes, &box->capacity, box->size + more, 1);
}

static struct member *member_of(const struct hp_pool *team, unsigned worker)
{
    return &team->members[worker / team->network->count];
}

static bool is_local(const struct hp_pool *team, unsigned worker)
{
    return worker % team->network->count == team->network->index;
}

static void meet(struct hp_pool *team)
{
    uint32_t turns = team->barrier.turns;
    if (++team->arrived < team->threads) {
        hp_barrier_await(&team->barrier, turns + 1);
        return;
    }
    team->arrived = 0;
    hp_barrier_turn(&team->barrier);
}

static void pack_mail(struct hp_pool *team, const struct member *sender, unsigned turn)
{
    for (unsigned to = 0; to < sender->worker.count; to++) {
        const struct hp_send_buffer *box = &sender->outboxes[turn][to];
        if (!box->size || is_local(team, to))
            continue;
        struct hp_bytes *out = &team->outgoing[to % team->network->count];
        hp_bytes_put_number(out, sender->worker.index);
        hp_bytes_put_number(out, to);
        hp_bytes_put_sized(out, box->bytes, box->size);
    }
}

/* The first thread does this for all of its process, while the others wait. */
static void carry_mail(struct hp_pool *team, unsigned turn)
{
    for (unsigned i = 0; i < team->threads; i++)
        pack_mail(team, &team->members[i], turn);
    team->network->exchange(team->outgoing, team->incoming);
    for (unsigned process = 0; process < team->network->count; process++) {
        const struct hp_bytes *in = &team->incoming[process];
        for (size_t at = 0; at < in->count;) {
            uint64_t from = hp_bytes_take_number(in, &at);
            unsigned to = (unsigned)hp_bytes_take_number(in, &at);
            struct letter *letter = &member_of(team, to)->letters[from];
            letter->records = hp_bytes_take_sized(in, &at, &letter->size);
        }
        team->outgoing[process].count = 0;
    }
}

void hp_worker_exchange(struct hp_worker *worker,
                        void (*deliver)(void *context, const void *records, size_t size),
                        void *context)
{
    struct hp_pool *team = worker->team;
    struct member *self = member_of(team, worker->index);
    unsigned turn = self->mail_turn;
    meet(team);
    if (team->network->count > 1) {
        if (self == team->members)
            carry_mail(team, turn);
        meet(team);
    }
    self->mail_turn = !turn;
    worker->outboxes = self->outboxes[!turn];
    for (unsigned to = 0; to < worker->count; to++)
        worker->outboxes[to].size = 0;
    for (unsigned from = 0; from < worker->count; from++) {
        struct letter letter = self->letters[from];
        self->letters[from].size = 0;
        if (is_local(team, from)) {
            const struct hp_send_buffer *box =
                &member_of(team, from)->outboxes[turn][worker->index];
            letter = (struct letter){box->bytes, box->size};
        }
        if (letter.size)
            deliver(context, letter.records, letter.size);
    }
}

static void reduce(struct hp_worker *worker, int64_t *values, size_t count, enum hp_reduction how)
{
    struct hp_pool *team = worker->team;
    struct member *self = member_of(team, worker->index);
    unsigned turn = self->value_turn;
    self->value_turn = !turn;
    memcpy(self->values[turn], values, count * sizeof *values);
    meet(team);
    for (const struct member *other = team->members; other < team->members + team->threads;
         other++) {
        for (size_t i = 0; other != self && i < count; i++) {
            int64_t value = other->values[turn][i];
            values[i] = how == HP_REDUCE_SUM ? (int64_t)((uint64_t)values[i] + (uint64_t)value)
                                             : HP_MIN(values[i], value);
        }
    }
    if (team->network->count == 1)
        return;
    if (self == team->members) {
        team->network->reduce(values, count, how);
        memcpy(team->reduced, values, count * sizeof *values);
    }
    meet(team);
    memcpy(values, team->reduced, count * sizeof *values);
}

void hp_worker_allreduce_min(struct hp_worker *worker, int64_t *values, size_t count)
{
    reduce(worker, values, count, HP_REDUCE_MINIMUM);
}

void hp_worker_allreduce_sum(struct hp_worker *worker, int64_t *values, size_t count)
{
    reduce(worker, values, count, HP_REDUCE_SUM);
}
