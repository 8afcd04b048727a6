/* hprof-recorder WANTED KEY=VALUE...: started by hprof-run, with the setup in the environment and a
 * listening socket on HP_RECORDER_SOCKET_FD. The arguments are the first name that was tried for
 * the folder, and the run's metadata. */
#include "runtime/base/large_stack.h"
#include "runtime/recorder/clock_sync.h"
#include "runtime/recorder/module_copies.h"
#include "runtime/recorder/recorder.h"

#include <errno.h>
#include <fcntl.h>
#include <malloc.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

enum {
    WAKE_MS = 100,
    LEFT_OUT_WAKE_MS = 10000,
    FLUSH_MS = 1000,
    /* A launcher's SIGKILL may follow its SIGTERM by as little as 10 ms. */
    HURRIED_FLUSH_MS = 10,
    HURRY_MS = 500,
};

/* A connection whose message has not been read yet, or that waits for its answer. */
struct client {
    int fd, pid;
};

struct server {
    struct hp_recorder recorder;
    HP_ARRAY(struct client) clients, waiting_clients;
    HP_ARRAY(struct pollfd) watched;
    int top_pidfd;    /* of the top process: the one that hprof-run became */
    int spare_fds[2]; /* descriptors that are kept for a client and its ring, or -1 */
};

static volatile sig_atomic_t got_stop_signal;

static void on_stop_signal(int number)
{
    (void)number;
    got_stop_signal = 1;
}

/* Returns true if the client waits for an answer. */
static bool handle_message(struct server *server, int pid, struct hp_socket_message *message,
                           int attachment)
{
    struct hp_recorder *recorder = &server->recorder;
    if (message->type == HP_MESSAGE_WAKE)
        return false;
    recorder->top_ended |= message->type == HP_MESSAGE_END && pid == recorder->setup.top_pid;
    message->program[sizeof message->program - 1] = '\0';
    struct hp_process *process = hp_process_find(recorder, pid, message);
    if (message->type == HP_MESSAGE_RING) {
        hp_ring_reader_add(recorder, process, message, attachment);
        return false;
    }
    hp_processes_drain(recorder); /* which shows who the rank is */
    hp_process_set_ending(recorder, process, message->ending, message->code);
    if (message->type == HP_MESSAGE_END)
        hp_process_end(recorder, process);
    return true;
}

/* Returns false if the message has not come yet. */
static bool receive_message(struct server *server, struct client client)
{
    struct hp_socket_message message;
    union {
        struct cmsghdr header;
        char room[CMSG_SPACE(sizeof(int))];
    } control;
    struct msghdr header = {.msg_iov = &(struct iovec){&message, sizeof message},
                            .msg_iovlen = 1,
                            .msg_control = &control,
                            .msg_controllen = sizeof control};
    ssize_t size = recvmsg(client.fd, &header, 0);
    if (size < 0 && errno == EAGAIN)
        return false;
    int attachment = -1;
    if (size > 0 && CMSG_FIRSTHDR(&header) && control.header.cmsg_type == SCM_RIGHTS)
        memcpy(&attachment, CMSG_DATA(&control.header), sizeof attachment);
    if (size == sizeof message && handle_message(server, client.pid, &message, attachment))
        *HP_PUSH(server->waiting_clients) = client;
    else
        close(client.fd);
    if (attachment >= 0)
        close(attachment);
    return true;
}

static void reserve_spare_fds(struct server *server)
{
    for (size_t i = 0; i < HP_COUNT_OF(server->spare_fds); i++)
        server->spare_fds[i] = dup(HP_RECORDER_SOCKET_FD);
}

static void receive_from_accepted(struct server *server)
{
    size_t kept = 0;
    for (size_t i = 0; i < server->clients.count; i++)
        if (!receive_message(server, server->clients.items[i]))
            server->clients.items[kept++] = server->clients.items[i];
    server->clients.count = kept;
}

/* A ring that arrives when no descriptor is free is lost, so each client is heard as soon as it is
 * accepted. Those before it come first, which keeps a thread's messages in order. */
static void accept_and_receive(struct server *server)
{
    /* An accept that finds nobody still makes and destroys a socket. */
    bool has_connection =
        poll(&(struct pollfd){.fd = HP_RECORDER_SOCKET_FD, .events = POLLIN}, 1, 0);
    if (!has_connection && !server->clients.count)
        return;
    for (size_t i = 0; i < HP_COUNT_OF(server->spare_fds); i++)
        close(server->spare_fds[i]);
    receive_from_accepted(server);
    for (int fd; (fd = accept4(HP_RECORDER_SOCKET_FD, NULL, NULL, SOCK_NONBLOCK)) >= 0;) {
        struct ucred peer;
        socklen_t size = sizeof peer;
        if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 && peer.uid == geteuid())
            *HP_PUSH(server->clients) = (struct client){fd, peer.pid};
        else
            close(fd);
        receive_from_accepted(server);
    }
    reserve_spare_fds(server);
}

static void send_line(int fd, const char *text)
{
    char *line = hp_format("hprof-run: %s\n", text);
    send(fd, line, strlen(line), MSG_NOSIGNAL);
    free(line);
}

static void answer_waiting_clients(struct server *server)
{
    struct hp_recorder *recorder = &server->recorder;
    const struct hp_setup *setup = &recorder->setup;
    if (!server->waiting_clients.count)
        return;
    bool prints_warnings = setup->flags & HP_SETUP_PRINTS_WARNINGS;
    struct hp_placement *placement = &recorder->placement;
    if (prints_warnings && *placement->move_notice.text)
        send_line(server->waiting_clients.items[0].fd, placement->move_notice.text);
    *placement->move_notice.text = '\0';
    if (*recorder->warning.text && !placement->is_left_out &&
        hp_setup_first_to_warn(setup, ".warned"))
        send_line(server->waiting_clients.items[0].fd, recorder->warning.text);
    while (server->waiting_clients.count) {
        struct client client = server->waiting_clients.items[--server->waiting_clients.count];
        /* A path asks the process to merge that run. */
        if (prints_warnings && (setup->flags & HP_SETUP_STATS) && client.pid == setup->top_pid)
            send(client.fd, setup->folder, strlen(setup->folder), MSG_NOSIGNAL);
        close(client.fd);
    }
}

static void watch(struct server *server, int fd)
{
    *HP_PUSH(server->watched) = (struct pollfd){.fd = fd, .events = POLLIN};
}

/* Returns true if a process may have ended. */
static bool wait_for_events(struct server *server, int timeout_ms)
{
    const struct hp_recorder *recorder = &server->recorder;
    server->watched.count = 0;
    watch(server, recorder->top_ended ? -1 : server->top_pidfd);
    for (size_t i = 0; i < recorder->processes.count; i++)
        watch(server, recorder->processes.items[i]->pidfd);
    size_t pidfds = server->watched.count;
    watch(server, HP_RECORDER_SOCKET_FD);
    for (size_t i = 0; i < server->clients.count; i++)
        watch(server, server->clients.items[i].fd);
    bool ended = poll(server->watched.items, server->watched.count, timeout_ms) <= 0;
    for (size_t i = 0; i < pidfds; i++)
        ended |= server->watched.items[i].revents != 0;
    return ended;
}

/* A process's last messages may come after the news of its end, so they are heard in between. */
static void end_exited_processes(struct server *server)
{
    struct hp_recorder *recorder = &server->recorder;
    bool top_ended = hp_pid_has_ended(recorder->setup.top_pid, server->top_pidfd);
    for (size_t i = 0; i < recorder->processes.count; i++) {
        struct hp_process *process = recorder->processes.items[i];
        process->has_ended = hp_pid_has_ended(process->pid, process->pidfd);
    }
    accept_and_receive(server);
    for (size_t i = recorder->processes.count; i-- > 0;)
        if (recorder->processes.items[i]->has_ended)
            hp_process_end(recorder, recorder->processes.items[i]);
    recorder->top_ended |= top_ended;
}

static bool is_over(const struct hp_recorder *recorder)
{
    return recorder->top_ended && (recorder->state.rank_process == HP_NONE || recorder->rank_ended);
}

/* The rank has stopped recording, but a script around it may still fill its rings. */
static bool is_left_out(const struct hp_recorder *recorder)
{
    return recorder->placement.is_final && recorder->placement.is_left_out;
}

static void serve(struct server *server)
{
    struct hp_recorder *recorder = &server->recorder;
    int64_t flushed = hp_clock_ns(CLOCK_MONOTONIC), hurry_until = 0;
    for (;;) {
        bool hurried = flushed < hurry_until;
        int wake_ms = is_left_out(recorder) ? LEFT_OUT_WAKE_MS : WAKE_MS;
        wake_ms = hp_sample_events_limit_sleep(recorder, hurried ? HURRIED_FLUSH_MS : wake_ms);
        if (wait_for_events(server, wake_ms))
            end_exited_processes(server);
        else
            accept_and_receive(server);
        hp_processes_drain(recorder);
        if (is_over(recorder))
            return;
        hp_sample_events_update(recorder);
        int64_t now = hp_clock_ns(CLOCK_MONOTONIC);
        bool is_stopping = got_stop_signal;
        if (is_stopping) {
            got_stop_signal = 0;
            hurry_until = now + HURRY_MS * HP_MILLISECOND;
        }
        recorder->expects_kill = is_stopping || server->waiting_clients.count;
        hp_placement_update(recorder, recorder->expects_kill);
        if (recorder->placement.has_file) {
            hp_clock_sync_update(recorder);
            hp_module_copies_retry(recorder->setup.folder);
        }
        if (!is_left_out(recorder))
            hp_usage_poll(recorder);
        hp_output_limit(recorder);
        if (recorder->expects_kill ||
            now - flushed >= (hurried ? HURRIED_FLUSH_MS : FLUSH_MS) * HP_MILLISECOND) {
            if (!is_left_out(recorder))
                hp_output_flush(recorder);
            flushed = now;
        }
        answer_waiting_clients(server);
    }
}

/* Processes that outlive the rank must not take the recorder's end for its death. */
static void announce_orderly_end(const struct hp_recorder *recorder)
{
    for (size_t i = 0; i < recorder->processes.count; i++) {
        const struct hp_process *process = recorder->processes.items[i];
        for (size_t j = 0; j < process->readers.count; j++)
            process->readers.items[j]->ring->recorder_has_finished = true;
    }
}

static void prepare_process(void)
{
    const int stop_signals[] = {SIGTERM, SIGINT,  SIGHUP,  SIGCONT,
                                SIGQUIT, SIGUSR1, SIGUSR2, SIGXCPU};
    for (size_t i = 0; i < HP_COUNT_OF(stop_signals); i++)
        sigaction(stop_signals[i],
                  &(struct sigaction){.sa_handler = on_stop_signal, .sa_flags = SA_RESTART}, NULL);
    signal(SIGXFSZ, SIG_IGN);
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    /* Left to itself, malloc raises this limit, and keeps the memory of tables that have grown. */
    mallopt(M_MMAP_THRESHOLD, 256 * 1024);
    mallopt(M_ARENA_MAX, 1); /* each further one takes 64 MiB of the job's ulimit -v */
    struct rlimit files;     /* one for each process that is alive */
    if (getrlimit(RLIMIT_NOFILE, &files) == 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max});
}

static int record(int argc, char **argv)
{
    static struct server server;
    struct hp_recorder *recorder = &server.recorder;
    if (argc < 3 || !hp_setup_import(&recorder->setup) ||
        fcntl(HP_RECORDER_SOCKET_FD, F_SETFL, O_NONBLOCK) < 0) {
        hp_say("hprof-recorder", "this is a part of hprof-run; run 'hprof-run PROGRAM' instead");
        return HP_EXIT_USAGE;
    }
    prepare_process();
    server.top_pidfd = hp_pid_watch(recorder->setup.top_pid);
    reserve_spare_fds(&server);
    hp_placement_start(recorder, argv[1], argv + 2);
    if (recorder->placement.has_file)
        hp_clock_sync_update(recorder);
    serve(&server);
    announce_orderly_end(recorder);
    hp_placement_update(recorder, true);
    hp_clock_sync_finish(recorder);
    hp_output_close(recorder);
    answer_waiting_clients(&server);
    /* HDF5's exit handler would write to a file whose writes have failed. */
    _exit(0);
}

int main(int argc, char **argv)
{
    return hp_main_on_large_stack(record, argc, argv);
}
