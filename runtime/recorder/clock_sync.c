/* The recorder's part in the clock sync: it runs the protocol's thread on one recorder of each
 * node, tells that when the job is about to end, and writes its results to the rank file. */
#include "runtime/recorder/clock_sync.h"

#include "runtime/recorder/clock_sync_protocol.h"
#include "runtime/recorder/recorder.h"

#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum {
    TAKEOVER_MS = 500,     /* between tries to become the node's measuring recorder */
    REQUEST_GAP_MS = 1000, /* between exchanges that signals ask for */
    END_TIMEOUT_MS = HP_SYNC_FINAL_MS + 50,
};

static struct {
    char *folder;     /* that the rest is about; NULL before the start */
    uint64_t launch;  /* a hash of its id */
    uint64_t name;    /* that this node's measuring recorder holds */
    int lock_fd;      /* of that name, or -1 */
    int channel;      /* to the thread, or -1 */
    int64_t tried_ns; /* to take the name */
    int64_t requested_ns, first_kept_ns, last_kept_ns;
    bool saw_finalize;
    uint32_t exchanges;
    uint32_t peer_count;
    struct hp_map peers; /* a hash of the host's name, to its number from 1 */
    char problem[sizeof((struct hp_sync_result *)0)->problem];
} state = {.lock_fd = -1, .channel = -1};

static uint64_t hash_of(const char *text)
{
    return hp_hash_bytes(text, strlen(text));
}

static void write_problem(struct hp_recorder *recorder, const char *problem)
{
    if (strcmp(problem, state.problem) != 0)
        hp_writer_metadata(recorder->sink.writer, "sync_problem", problem);
    snprintf(state.problem, sizeof state.problem, "%s", problem);
}

/* The peer is named by its host, because its rank may change at MPI_Init, and its file may end
 * before it shows that. */
static void write_exchange(struct hp_recorder *recorder, struct hp_sync_result *result)
{
    /* In profile mode the rows thin out, so that the file all but stops growing. */
    int64_t time = result->rows[0].sent_ns;
    if (recorder->sink.profile_since && result->is_periodic && state.exchanges &&
        time - state.last_kept_ns < (state.last_kept_ns - state.first_kept_ns) / 4)
        return;
    state.first_kept_ns = state.exchanges ? state.first_kept_ns : time;
    state.last_kept_ns = time;
    uint64_t *number = hp_map_at(&state.peers, hash_of(result->peer.text));
    if (!*number) {
        *number = ++state.peer_count;
        char key[32];
        snprintf(key, sizeof key, "sync_peer %d", -(int)*number);
        hp_writer_metadata(recorder->sink.writer, key, result->peer.text);
    }
    for (size_t i = 0; i < HP_COUNT_OF(result->rows); i++) {
        result->rows[i].peer = -(int32_t)*number;
        result->rows[i].exchange = state.exchanges;
    }
    hp_writer_append(recorder->sink.writer, HP_TABLE_SYNCS, result->rows,
                     HP_COUNT_OF(result->rows));
    state.exchanges++;
}

/* Returns false once the thread has ended. */
static bool write_results(struct hp_recorder *recorder)
{
    struct hp_sync_result result;
    ssize_t size;
    while ((size = recv(state.channel, &result, sizeof result, MSG_DONTWAIT)) > 0)
        if (*result.peer.text)
            write_exchange(recorder, &result);
        else
            write_problem(recorder, result.problem);
    return size < 0 && errno == EAGAIN;
}

static void release(void)
{
    if (state.channel >= 0)
        close(state.channel);
    if (state.lock_fd >= 0)
        close(state.lock_fd);
    state.channel = state.lock_fd = -1;
}

/* What follows may go to another file, which needs the metadata again. */
static void forget_run(void)
{
    release();
    free(state.folder);
    state.folder = NULL;
    hp_map_deinit(&state.peers);
    state.problem[0] = '\0';
}

/* The folder and the launch may change at MPI_Init. */
static void follow_run(const struct hp_recorder *recorder)
{
    uint64_t launch = hash_of(recorder->launch ? recorder->launch : "");
    if (state.folder && strcmp(state.folder, recorder->setup.folder) == 0 && launch == state.launch)
        return;
    forget_run();
    state.folder = hp_strdup(recorder->setup.folder);
    state.launch = launch;
    struct hp_sync_socket sock;
    hp_sync_socket_init(&sock);
    state.name = hp_hash_mix(hp_hash_mix(hash_of(sock.own.host.text), hash_of(state.folder)),
                             hp_hash_mix(state.launch, hash_of("clock sync")));
    hp_sync_socket_deinit(&sock);
    state.tried_ns = 0;
}

static void try_to_start_thread(struct hp_recorder *recorder)
{
    state.lock_fd = hp_node_lock_try(state.name);
    if (state.lock_fd < 0 && errno == EADDRINUSE)
        return;
    if (state.lock_fd >= 0)
        state.channel = hp_sync_protocol_start(state.folder, state.launch);
    if (state.channel >= 0) {
        write_problem(recorder, "the job ended before the run's folder had answered; record for "
                                "longer, or to a faster file system with -o DIR");
        return;
    }
    char *problem = hp_format("the recorder cannot start it: %s; check the limits that 'ulimit -a' "
                              "shows",
                              strerror(errno));
    write_problem(recorder, problem);
    free(problem);
    release();
}

void hp_clock_sync_update(struct hp_recorder *recorder)
{
    if (!(recorder->setup.flags & HP_SETUP_SYNCS) || !*recorder->setup.folder)
        return;
    follow_run(recorder);
    int64_t now = hp_clock_ns(CLOCK_MONOTONIC);
    bool finalized = recorder->state.mpi_phase == HP_MPI_FINALIZED;
    bool just_finalized = finalized && !state.saw_finalize;
    state.saw_finalize = finalized;
    if (state.channel < 0) {
        if (!state.tried_ns || now - state.tried_ns >= TAKEOVER_MS * HP_MILLISECOND) {
            state.tried_ns = now;
            try_to_start_thread(recorder);
        }
        return;
    }
    write_results(recorder);
    if (just_finalized ||
        (recorder->expects_kill && now - state.requested_ns >= REQUEST_GAP_MS * HP_MILLISECOND)) {
        send(state.channel, "", 1, MSG_DONTWAIT | MSG_NOSIGNAL);
        state.requested_ns = now;
    }
}

static void await_last_exchange(struct hp_recorder *recorder)
{
    shutdown(state.channel, SHUT_WR);
    int64_t deadline = hp_clock_ns(CLOCK_MONOTONIC) + END_TIMEOUT_MS * HP_MILLISECOND, left;
    while (write_results(recorder) && (left = deadline - hp_clock_ns(CLOCK_MONOTONIC)) > 0)
        poll(&(struct pollfd){.fd = state.channel, .events = POLLIN}, 1,
             (int)(left / HP_MILLISECOND) + 1);
}

void hp_clock_sync_finish(struct hp_recorder *recorder)
{
    if (state.channel >= 0)
        await_last_exchange(recorder);
    forget_run();
}
