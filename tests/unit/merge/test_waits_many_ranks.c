/* Patterns in which each of many ranks has many partners. Two arguments, ranks and steps, run
 * a larger case of each for measuring. */
#include "analysis/diagnosis/findings.h"
#include "tests/unit/support/check.h"
#include "tests/unit/support/play.h"

#include <errno.h>
#include <libgen.h>
#include <stdlib.h>
#include <sys/stat.h>

enum {
    SLOW = 37,
    CALL_NS = 1000,
    COMMON_NS = 2000000,
};

struct call {
    int64_t begin, end;
    int peer;
    bool sends;
};

/* A rank's calls. It works in each gap between them, for COMMON_NS of it in `common`. */
struct script {
    HP_ARRAY(struct call) calls;
    int64_t now;
};

static struct script *scripts;
static int size = 128, steps = 8;

static int64_t send_to(int rank, int peer)
{
    struct script *script = &scripts[rank];
    *HP_PUSH(script->calls) = (struct call){script->now, script->now + CALL_NS, peer, true};
    script->now += CALL_NS;
    return script->now - CALL_NS;
}

static void receive_from(int rank, int peer, int64_t sent)
{
    struct script *script = &scripts[rank];
    int64_t end = HP_MAX(script->now, sent) + CALL_NS;
    *HP_PUSH(script->calls) = (struct call){script->now, end, peer, false};
    script->now = end;
}

static void work(int rank, int64_t extra_ns)
{
    scripts[rank].now += COMMON_NS + (rank == SLOW ? extra_ns : 0);
}

static void write_rank(const char *folder, int number)
{
    struct synthetic_rank rank;
    char *file = synthetic_file(folder, number);
    CHECK(mkdir(dirname(file), S_IRWXU) == 0 || errno == EEXIST);
    free(file);
    synthetic_begin(&rank, folder, number, size, NULL);
    uint32_t send = synthetic_path(&rank, "main;MPI_Send");
    uint32_t receive = synthetic_path(&rank, "main;MPI_Recv");
    uint32_t common = synthetic_path(&rank, "main;common");
    uint32_t extra = synthetic_path(&rank, "main;extra");
    int64_t free_since = 0;
    for (size_t i = 0; i < scripts[number].calls.count; i++) {
        struct call call = scripts[number].calls.items[i];
        for (int64_t at = MS / 2; free_since + at < call.begin; at += MS)
            synthetic_event(&rank, 0, HP_EVENT_SAMPLE, at < COMMON_NS ? common : extra,
                            free_since + at, MS);
        struct hp_signature signature = {.op = call.sends ? HP_OP_SEND : HP_OP_RECV,
                                         .path = call.sends ? send : receive,
                                         .object = SYNTHETIC_WORLD,
                                         .peer = call.peer};
        synthetic_add(&rank, 0, signature, call.begin, call.end - call.begin);
        free_since = call.end;
    }
    synthetic_end(&rank, free_since);
    free(scripts[number].calls.items);
}

static int64_t cost_of(const struct hp_query *query, int rank)
{
    int64_t sum = 0;
    for (size_t i = 0; i < query->run.wait_results.causes.count; i++)
        if (rank < 0 || query->run.wait_results.causes.items[i].rank == rank)
            sum += query->run.wait_results.causes.items[i].cost_ns;
    return sum;
}

static void check_the_slow_rank_is_named(void (*pattern)(void))
{
    const char *folder = synthetic_folder();
    scripts = hp_alloc((size_t)size, sizeof *scripts);
    pattern();
    for (int rank = 0; rank < size; rank++)
        write_rank(folder, rank);
    free(scripts);

    struct hp_query *query = synthetic_merge(folder, 3);
    int64_t waited = 0;
    for (size_t i = 0; i < query->run.wait_results.wait_sums.count; i++)
        waited += query->run.wait_results.wait_sums.items[i].wait_ns;
    CHECK_EQUAL(cost_of(query, -1), waited);
    CHECK(cost_of(query, SLOW) > waited / 2);
    struct hp_call_tree tree;
    struct hp_findings findings;
    hp_call_tree_init(&tree, query);
    hp_findings_init(&findings, &tree);
    CHECK(findings.list.count);
    CHECK_TEXT(findings.list.items->name, "extra");
    CHECK_TEXT(findings.list.items->ranks, "37");
    hp_findings_deinit(&findings);
    hp_call_tree_deinit(&tree);
    hp_query_destroy(query);
}

/* The master waits a little for each worker, and answers when all have reported. */
static void master_and_workers(void)
{
    for (int step = 0; step < steps; step++) {
        for (int worker = 1; worker < size; worker++) {
            work(worker, 100 * MS);
            scripts[worker].now += 2 * (int64_t)worker * CALL_NS;
            receive_from(0, worker, send_to(worker, 0));
        }
        for (int worker = 1; worker < size; worker++)
            receive_from(worker, 0, send_to(0, worker));
    }
}

/* More pairs of threads exchange messages than the delay analysis remembers. */
static void each_with_each(void)
{
    int64_t *sent = hp_alloc((size_t)size, sizeof *sent);
    for (int step = 0, distance = 0; step < 16 * steps; step++) {
        distance = distance + 1 < size ? distance + 1 : 1;
        for (int rank = 0; rank < size; rank++) {
            work(rank, 4 * MS);
            sent[rank] = send_to(rank, (rank + distance) % size);
        }
        for (int rank = 0; rank < size; rank++) {
            int from = (rank + size - distance) % size;
            receive_from(rank, from, sent[from]);
        }
    }
    free(sent);
}

int main(int argc, char **argv)
{
    if (argc == 3) {
        size = (int)strtol(argv[1], NULL, 10);
        steps = (int)strtol(argv[2], NULL, 10);
        CHECK(size > SLOW && steps > 0);
    }
    check_the_slow_rank_is_named(master_and_workers);
    check_the_slow_rank_is_named(each_with_each);
    return 0;
}
