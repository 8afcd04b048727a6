/* Cristian's ping-pong over UDP, along the edges of a tree of nodes.
 *
 * Joining. The first node to create the root file writes its contact there. The others read it and
 * send the root a JOIN, which it answers with a PARENT. Until it has a parent a node keeps trying,
 * at growing intervals. If the file has led nowhere for a while, because its writer failed, died or
 * belongs to an earlier launch, a node writes its own contact there, once. The root rereads the
 * file too, and joins whoever it finds there, so competing roots end up in one tree.
 *
 * Measuring. An exchange is a series of PINGs, each sent when the last one's PONG has come. A child
 * starts one with its parent at growing intervals. A node that ends starts one with its parent and
 * all its children, and then says BYE. So each edge is measured at the end of whichever node ends
 * first. A child whose parent has ended or is silent joins again.
 *
 * Nothing here needs two nodes to agree, and nothing waits without a deadline. A PONG repeats the
 * time at which its PING was sent, so its three times are in order however late or often it comes:
 *
 *     PING {sent 100}  ->  PONG {sent 100, peer 5107}, received at 120 (or again at 900)
 *     the offset is between 5107 - 120 (or 5107 - 900) and 5107 - 100
 *
 * A request and its answer both carry the secret of the node that is asked, and all datagrams have
 * one size. One is ignored unless it comes from an address that its sender has published. */
#include "runtime/recorder/clock_sync_protocol.h"

#include "runtime/base/clock.h"
#include "runtime/format/sync_problems.h"
#include "runtime/recorder/clock_sync_root.h"

#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#define NEVER INT64_MAX

/* These double. The intervals divide a second or are whole seconds. */
#define MIN_INTERVAL_NS (HP_SECOND / 16)
#define MAX_INTERVAL_NS (8 * HP_SECOND)
#define MIN_RETRY_NS (4 * HP_MILLISECOND)
#define MAX_RETRY_NS (64 * HP_SECOND)

/* A shorter silence says nothing about the network or the folder. */
#define SILENCE_NS HP_SECOND
#define ROOT_TIMEOUT_NS (2 * HP_SECOND)
/* Time for another recorder to take over on the parent's node, or for this node to end as well. */
#define REJOIN_DELAY_NS (3 * HP_SECOND / 2)
#define EXCHANGE_NS (250 * HP_MILLISECOND)
#define RESEND_NS (20 * HP_MILLISECOND)

enum {
    MIN_ROUNDS = 8,
    MAX_ROUNDS = 32, /* while the round trip is not good */
    GOOD_ROUND_TRIP_NS = 100000,
    MAX_FAILURES = 3,   /* exchanges in a row without an answer */
    NEAR_TRIES = 2,     /* before addresses beyond a router are tried too */
    RECEIVE_BATCH = 64, /* so that a flood cannot keep the deadlines from being seen */
    SLICE_NS = 100000,
    STACK_BYTES = 256 * 1024,
};

enum type {
    JOIN,
    PARENT,
    PING,
    PONG,
    BYE
};

struct datagram {
    struct hp_secret secret;
    uint64_t type;
    int64_t sent_ns, peer_ns;
    struct hp_secret lost;     /* JOIN: of the parent that the sender had */
    struct hp_contact contact; /* PARENT: the parent's; otherwise the asking node's */
};

struct neighbour {
    struct hp_contact contact;
    struct in6_addr route;
    bool has_route, is_parent, is_gone;
    int failures;
    int64_t due_ns, interval_ns; /* of the periodic exchanges */

    int64_t deadline_ns; /* of the exchange in progress, or 0 */
    int64_t sent_ns;     /* of its latest PING */
    int pings, rounds;
    struct hp_sync_result result;
};

struct node {
    int channel;
    char *path; /* of the root file */
    uint64_t launch;
    struct hp_sync_socket sock;
    HP_ARRAY(struct neighbour) neighbours;
    struct hp_sync_tree tree;
    bool is_root, is_measured, is_ending;

    int64_t join_ns, retry_ns; /* the next try, or NEVER with a parent; the pause after it */
    int64_t root_timeout_ns;   /* from which the root file counts as leading nowhere */
    int64_t silent_ns; /* from which to report silence; 0 before the first try, NEVER afterwards */
    struct hp_contact root; /* as last read */
    struct hp_secret lost;
    int joins; /* sent to that root */
    bool knows_root, saw_file, replaced_root, met_silence;
};

static int64_t now_ns(void)
{
    return hp_clock_ns(CLOCK_MONOTONIC);
}

static void report(const struct node *node, const struct hp_sync_result *result)
{
    send(node->channel, result, sizeof *result, MSG_DONTWAIT | MSG_NOSIGNAL);
}

static void report_problem(const struct node *node, const char *what, int cause, const char *fix)
{
    struct hp_sync_result result = {0};
    char text[64];
    snprintf(result.problem, sizeof result.problem, "%s%s%s; %s", what, cause ? ": " : "",
             cause ? strerror_r(cause, text, sizeof text) : "", fix);
    if (!node->is_measured)
        report(node, &result);
}

static void set_measured(struct node *node)
{
    if (!node->is_measured)
        report(node, &(struct hp_sync_result){0});
    node->is_measured = true;
}

static void send_to_all_routes(const struct node *node, const struct hp_contact *peer, int tries,
                               const struct datagram *datagram)
{
    struct in6_addr routes[HP_MAX_ADDRESSES];
    size_t count = hp_sync_socket_routes(&node->sock, peer, tries < NEAR_TRIES, routes);
    for (size_t i = 0; i < count; i++)
        hp_sync_socket_send(&node->sock, routes[i], peer->port, datagram, sizeof *datagram);
}

static bool is_own_host(const struct node *node, const struct hp_contact *contact)
{
    return strcmp(contact->host.text, node->sock.own.host.text) == 0;
}

/* ---- Joining ------------------------------------------------------------------------------- */

static bool open_socket(struct node *node)
{
    if (hp_sync_socket_open(&node->sock))
        return true;
    report_problem(node, "the recorder cannot open a UDP socket", errno,
                   "run the job where it may use the network");
    return false;
}

static void report_file_problem(const struct node *node, int cause)
{
    report_problem(node, "the file " HP_ROOT_FILE " in the run's folder cannot be used", cause,
                   "record to another folder that all nodes share, with -o DIR");
}

/* Says why there is no measurement, in case none follows. */
static void report_waiting(struct node *node)
{
    if (!node->silent_ns)
        node->silent_ns = now_ns() + SILENCE_NS;
    if (now_ns() >= node->silent_ns)
        node->silent_ns = NEVER;
    if (node->silent_ns != NEVER)
        report_problem(node, HP_SYNC_ENDED_EARLY, 0, HP_SYNC_ENDED_EARLY_FIX);
    else if (node->is_root && !node->met_silence)
        report_problem(node, "no other node's recorder made contact", 0,
                       "record to a folder that all nodes share, with -o DIR, and allow UDP "
                       "between the nodes");
    else
        report_problem(node, "another node's recorder did not answer", 0,
                       "allow UDP between the nodes");
}

static void become_root(struct node *node)
{
    if (!open_socket(node))
        return;
    int cause = hp_root_file_write(node->path, node->launch, &node->sock.own);
    if (cause) {
        report_file_problem(node, cause);
        return;
    }
    node->is_root = true;
    node->knows_root = false;
    node->retry_ns = ROOT_TIMEOUT_NS / 8;
    report_waiting(node);
}

static void replace_root(struct node *node)
{
    if (node->replaced_root || node->is_root)
        return;
    become_root(node);
    node->replaced_root = node->is_root;
}

static void consider_root(struct node *node, const struct hp_contact *root)
{
    const struct hp_contact *own = &node->sock.own;
    node->is_root = node->sock.fd >= 0 && hp_secrets_equal(root->secret, own->secret);
    if (is_own_host(node, root)) {
        node->knows_root = false;
        /* This recorder holds the node's name, so the one that wrote the file has ended. */
        if (root->network == own->network)
            replace_root(node);
    } else if (!node->knows_root || !hp_secrets_equal(root->secret, node->root.secret)) {
        node->root = *root;
        node->knows_root = true;
        node->joins = 0;
        node->retry_ns = MIN_RETRY_NS;
        node->root_timeout_ns = now_ns() + ROOT_TIMEOUT_NS;
    } else {
        node->met_silence = true;
        replace_root(node);
    }
}

/* Creating comes before the first look, since NFS would remember that the file was absent. */
static void consult_file(struct node *node)
{
    struct hp_contact root;
    int cause = node->saw_file ? hp_root_file_read(node->path, node->launch, &root) : ENOENT;
    if (cause == ENOENT) {
        cause = hp_root_file_create(node->path);
        node->saw_file = true;
        if (!cause) {
            become_root(node);
            return;
        }
        if (cause == EEXIST)
            cause = hp_root_file_read(node->path, node->launch, &root);
    }
    if (!cause) {
        consider_root(node, &root);
        return;
    }
    if (!node->is_root)
        report_file_problem(node, cause);
    if (cause == EBADMSG && node->is_root)
        become_root(node);
    else if (cause == EBADMSG && now_ns() >= node->root_timeout_ns)
        replace_root(node);
}

static void try_to_join(struct node *node)
{
    if (!node->knows_root || now_ns() >= node->root_timeout_ns)
        consult_file(node);
    if (node->knows_root && open_socket(node)) {
        report_waiting(node);
        struct datagram join = {.secret = node->root.secret,
                                .type = JOIN,
                                .lost = node->lost,
                                .contact = node->sock.own};
        send_to_all_routes(node, &node->root, node->joins++, &join);
    }
    node->join_ns = now_ns() + node->retry_ns;
    node->retry_ns = HP_MIN(2 * node->retry_ns, MAX_RETRY_NS);
}

static void join_after(struct node *node, int64_t delay_ns)
{
    node->join_ns = now_ns() + delay_ns;
    node->root_timeout_ns = node->join_ns + ROOT_TIMEOUT_NS;
    node->retry_ns = MIN_RETRY_NS;
    node->knows_root = false;
}

/* ---- Measuring ----------------------------------------------------------------------------- */

static struct neighbour *find_neighbour(const struct node *node, struct hp_secret secret)
{
    for (size_t i = 0; i < node->neighbours.count; i++)
        if (hp_secrets_equal(node->neighbours.items[i].contact.secret, secret))
            return &node->neighbours.items[i];
    return NULL;
}

static struct neighbour *add_neighbour(struct node *node, const struct hp_contact *contact)
{
    struct neighbour *neighbour = find_neighbour(node, contact->secret);
    if (!neighbour) {
        neighbour = HP_PUSH(node->neighbours);
        *neighbour = (struct neighbour){.contact = *contact, .due_ns = NEVER};
    }
    return neighbour;
}

static void ask(const struct node *node, struct neighbour *neighbour, enum type type)
{
    const struct hp_contact *peer = &neighbour->contact;
    struct datagram request = {.secret = peer->secret, .type = type, .contact = node->sock.own};
    request.sent_ns = neighbour->sent_ns = now_ns();
    if (neighbour->has_route)
        hp_sync_socket_send(&node->sock, neighbour->route, peer->port, &request, sizeof request);
    else
        send_to_all_routes(node, peer, neighbour->pings, &request);
    neighbour->pings++;
}

/* One that is in progress gets the earlier deadline. */
static void begin_exchange(const struct node *node, struct neighbour *neighbour, int64_t length_ns,
                           bool is_periodic)
{
    int64_t deadline_ns = now_ns() + length_ns;
    if (neighbour->deadline_ns) {
        neighbour->deadline_ns = HP_MIN(neighbour->deadline_ns, deadline_ns);
        neighbour->result.is_periodic &= is_periodic;
    } else if (!is_own_host(node, &neighbour->contact)) {
        neighbour->deadline_ns = deadline_ns;
        neighbour->pings = neighbour->rounds = 0;
        neighbour->result =
            (struct hp_sync_result){.peer = neighbour->contact.host, .is_periodic = is_periodic};
        ask(node, neighbour, PING);
    }
}

static void end_exchange(struct node *node, struct neighbour *neighbour)
{
    neighbour->deadline_ns = 0;
    if (neighbour->rounds) {
        neighbour->failures = 0;
        set_measured(node);
        report(node, &neighbour->result);
    } else {
        neighbour->has_route = false;
        neighbour->is_gone |= ++neighbour->failures >= MAX_FAILURES;
    }
}

/* An exchange takes the core from a rank, and a collective waits for whichever rank that is. So all
 * nodes choose the same moments, by wall time. */
static void plan_exchange(struct neighbour *parent)
{
    int64_t interval = HP_MIN(HP_MAX(2 * parent->interval_ns, MIN_INTERVAL_NS), MAX_INTERVAL_NS);
    int64_t pause = interval - hp_clock_ns(CLOCK_REALTIME) % interval;
    parent->interval_ns = interval;
    parent->due_ns = now_ns() + (pause < interval / 4 ? pause + interval : pause);
}

/* The fastest way out and the fastest way back each bound the offset from one side. */
static void take_pong(struct node *node, struct neighbour *neighbour, struct hp_sync_row row)
{
    struct hp_sync_row *out = &neighbour->result.rows[0], *back = &neighbour->result.rows[1];
    if (!neighbour->rounds || row.peer_ns - row.sent_ns < out->peer_ns - out->sent_ns)
        *out = row;
    if (!neighbour->rounds || row.received_ns - row.peer_ns < back->received_ns - back->peer_ns)
        *back = row;
    int64_t round_trip = (out->peer_ns - out->sent_ns) + (back->received_ns - back->peer_ns);
    if (++neighbour->rounds >= (round_trip < GOOD_ROUND_TRIP_NS ? MIN_ROUNDS : MAX_ROUNDS))
        end_exchange(node, neighbour);
    else if (row.sent_ns == neighbour->sent_ns) /* or else a PING is still under way */
        ask(node, neighbour, PING);
}

/* Does what is due, and returns when more will be. */
static int64_t advance(struct node *node, struct neighbour *neighbour)
{
    int64_t now = now_ns();
    if (neighbour->deadline_ns && (now >= neighbour->deadline_ns || neighbour->is_gone))
        end_exchange(node, neighbour);
    if (neighbour->is_gone)
        return NEVER;
    if (neighbour->deadline_ns && now >= neighbour->sent_ns + RESEND_NS)
        ask(node, neighbour, PING);
    if (!node->is_ending && now >= neighbour->due_ns) {
        begin_exchange(node, neighbour, EXCHANGE_NS, true);
        plan_exchange(neighbour);
    }
    int64_t next = node->is_ending ? NEVER : neighbour->due_ns;
    if (neighbour->deadline_ns)
        next = HP_MIN(next, HP_MIN(neighbour->deadline_ns, neighbour->sent_ns + RESEND_NS));
    return next;
}

static int64_t advance_all(struct node *node)
{
    int64_t next = NEVER;
    for (size_t i = node->neighbours.count; i-- > 0;) {
        struct neighbour *neighbour = &node->neighbours.items[i];
        int64_t due = advance(node, neighbour);
        next = HP_MIN(next, due);
        if (neighbour->is_gone && neighbour->is_parent) {
            node->lost = neighbour->contact.secret;
            join_after(node, REJOIN_DELAY_NS);
        }
        if (neighbour->is_gone)
            *neighbour = node->neighbours.items[--node->neighbours.count];
    }
    return node->is_ending ? next : HP_MIN(next, node->join_ns);
}

/* ---- Datagrams and the thread ---------------------------------------------------------------- */

static void take_request(struct node *node, struct datagram *request,
                         const struct sockaddr_in6 *source)
{
    const struct hp_contact sender = request->contact;
    if (!hp_secrets_equal(request->secret, node->sock.own.secret) ||
        !hp_sync_socket_is_from(&node->sock, &sender, source))
        return;
    if (request->type == JOIN) {
        request->type = PARENT;
        request->contact = *hp_sync_tree_join(&node->tree, &node->sock.own, &sender, request->lost);
        hp_sync_socket_send(&node->sock, source->sin6_addr, sender.port, request, sizeof *request);
        return;
    }
    struct neighbour *neighbour = add_neighbour(node, &sender);
    neighbour->route = source->sin6_addr;
    neighbour->has_route = true;
    neighbour->is_gone |= request->type == BYE;
    if (request->type == PING) {
        request->type = PONG;
        hp_sync_socket_send(&node->sock, source->sin6_addr, sender.port, request, sizeof *request);
        set_measured(node);
    }
}

static void take_datagram(struct node *node, struct datagram *datagram,
                          const struct sockaddr_in6 *source, int64_t received_ns)
{
    if (datagram->type == JOIN || datagram->type == PING || datagram->type == BYE) {
        datagram->peer_ns = received_ns;
        take_request(node, datagram, source);
    } else if (datagram->type == PARENT) {
        if (!node->knows_root || !hp_secrets_equal(datagram->secret, node->root.secret) ||
            !hp_sync_socket_is_from(&node->sock, &node->root, source))
            return;
        struct neighbour *parent = add_neighbour(node, &datagram->contact);
        parent->is_parent = true;
        parent->due_ns = received_ns;
        node->knows_root = false;
        node->join_ns = NEVER;
    } else if (datagram->type == PONG) {
        struct neighbour *neighbour = find_neighbour(node, datagram->secret);
        /* The last test keeps out an answer to an earlier recorder that had this port. */
        if (!neighbour || !neighbour->deadline_ns ||
            !hp_sync_socket_is_from(&node->sock, &neighbour->contact, source) ||
            !hp_secrets_equal(datagram->contact.secret, node->sock.own.secret))
            return;
        if (!neighbour->has_route)
            neighbour->route = source->sin6_addr;
        neighbour->has_route = true;
        take_pong(node, neighbour,
                  (struct hp_sync_row){.sent_ns = datagram->sent_ns,
                                       .peer_ns = datagram->peer_ns,
                                       .received_ns = received_ns});
    }
}

static void receive_datagrams(struct node *node)
{
    for (int i = 0; i < RECEIVE_BATCH; i++) {
        struct datagram datagram;
        struct sockaddr_in6 source;
        long length = hp_sync_socket_receive(&node->sock, &datagram, sizeof datagram, &source);
        int64_t received_ns = now_ns();
        if (length < 0)
            return;
        if (length == sizeof datagram && hp_contact_is_valid(&datagram.contact))
            take_datagram(node, &datagram, &source, received_ns);
    }
}

static void receive_request(struct node *node)
{
    node->is_ending = recv(node->channel, &(char){0}, 1, 0) <= 0;
    for (size_t i = 0; i < node->neighbours.count; i++)
        begin_exchange(node, &node->neighbours.items[i],
                       node->is_ending ? HP_SYNC_FINAL_MS * HP_MILLISECOND : EXCHANGE_NS, false);
}

/* From Linux 6.12 on, a thread that wakes preempts a spinning rank at once only if its time slice
 * is shorter. Older kernels ignore the slice, and preempt anyway. */
static void shorten_time_slice(void)
{
    struct {
        uint32_t size, policy;
        uint64_t flags;
        int32_t nice;
        uint32_t priority;
        uint64_t runtime, deadline, period;
    } attributes = {.size = sizeof attributes,
                    .policy = SCHED_OTHER,
                    .nice = getpriority(PRIO_PROCESS, 0),
                    .runtime = SLICE_NS};
    syscall(SYS_sched_setattr, 0, &attributes, 0);
}

static void serve(struct node *node)
{
    join_after(node, 0);
    for (;;) {
        if (!node->is_ending && now_ns() >= node->join_ns)
            try_to_join(node);
        int64_t next = advance_all(node);
        if (node->is_ending && next == NEVER)
            return;
        if (node->silent_ns && now_ns() >= node->silent_ns)
            report_waiting(node);
        if (node->silent_ns)
            next = HP_MIN(next, node->silent_ns);
        int64_t pause = HP_MAX(next - now_ns(), 0);
        struct pollfd watched[] = {{.fd = node->sock.fd, .events = POLLIN},
                                   {.fd = node->is_ending ? -1 : node->channel, .events = POLLIN}};
        ppoll(watched, 2, &(struct timespec){pause / HP_SECOND, pause % HP_SECOND}, NULL);
        if (watched[0].revents)
            receive_datagrams(node);
        if (watched[1].revents)
            receive_request(node);
    }
}

static void *run(void *argument)
{
    struct node *node = argument;
    shorten_time_slice();
    hp_sync_socket_init(&node->sock);
    serve(node);
    for (size_t i = 0; i < node->neighbours.count; i++)
        ask(node, &node->neighbours.items[i], BYE);
    /* Nobody else could read it, which would get in the way of copying the run. */
    if (node->is_root)
        unlink(node->path);
    hp_sync_socket_deinit(&node->sock);
    hp_sync_tree_deinit(&node->tree);
    close(node->channel);
    free(node->neighbours.items);
    free(node->path);
    free(node);
    return NULL;
}

int hp_sync_protocol_start(const char *folder, uint64_t launch)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return -1;
    struct node *node = hp_alloc(1, sizeof *node);
    *node = (struct node){
        .channel = ends[1], .path = hp_format("%s/" HP_ROOT_FILE, folder), .launch = launch};
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_BYTES);
    pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    sigset_t all, before; /* signals must wake the main thread */
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int cause = pthread_create(&(pthread_t){0}, &attributes, run, node);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    pthread_attr_destroy(&attributes);
    if (!cause)
        return ends[0];
    close(ends[0]);
    close(ends[1]);
    free(node->path);
    free(node);
    errno = cause;
    return -1;
}
