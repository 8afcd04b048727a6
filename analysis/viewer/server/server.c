#include "analysis/viewer/server/server.h"

#include "analysis/viewer/page.h"
#include "analysis/viewer/server/slow_requests.h"

#include <errno.h>
#include <netinet/in.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/random.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    MAX_CONNECTIONS = 128,
    IDLE_SECONDS = 60,
    MAX_SLEEP_MS = 250, /* between checks whether a slow request's client has hung up */
    NS_PER_MS = 1000000,
    TOKEN_BYTES = 16,
    TOKEN_DIGITS = 2 * TOKEN_BYTES
};

/* The secret with which every address begins. */
struct token {
    char text[TOKEN_DIGITS + 1];
};

struct hp_server {
    struct hp_run_list *list;
    struct MHD_Daemon *daemon;
    struct token token;
    struct hp_slow_requests slow_requests;
    uint16_t port;
};

static volatile sig_atomic_t stopping;

/* The state of a request whose headers have been accepted, unless it becomes a slow request. */
static char accepted;

/* ---- Access control -------------------------------------------------------------------------- */

/* Any user of a shared node can reach its loopback ports, and any web page can make a browser send
 * requests to them. So a request needs the token, and must name loopback as its host. */

static int token_init(struct token *token, struct hp_error *err)
{
    uint8_t bytes[TOKEN_BYTES];
    if (getrandom(bytes, sizeof bytes, 0) != (ssize_t)sizeof bytes)
        return hp_fail(err, "cannot get random bytes for the address: %s", strerror(errno));
    for (size_t i = 0; i < sizeof bytes; i++)
        snprintf(token->text + 2 * i, sizeof "ff", "%02x", bytes[i]);
    return 0;
}

/* What follows "/TOKEN" in a URL's path, or NULL if it does not begin so. */
static const char *strip_token(const struct token *token, const char *path)
{
    if (*path != '/' || strlen(++path) < TOKEN_DIGITS)
        return NULL;
    /* The time that this takes must not tell how much was right. */
    volatile unsigned difference = 0;
    for (size_t i = 0; i < TOKEN_DIGITS; i++)
        difference |= (unsigned char)(path[i] ^ token->text[i]);
    path += TOKEN_DIGITS;
    return difference || (*path && *path != '/') ? NULL : path;
}

/* Whether a Host header names loopback. It does not in a DNS rebinding attack, where a site's name
 * is made to point there. Any port will do, since a tunnel may change it. Accepts NULL. */
static bool host_is_loopback(const char *host)
{
    static const char *const names[] = {"127.0.0.1", "localhost", "[::1]"};
    for (size_t i = 0; host && i < HP_COUNT_OF(names); i++) {
        size_t length = strlen(names[i]);
        if (strncasecmp(host, names[i], length) != 0)
            continue;
        const char *port = host + length;
        return !*port || (*port == ':' && !port[1 + strspn(port + 1, "0123456789")]);
    }
    return false;
}

/* ---- Requests -------------------------------------------------------------------------------- */

static const char *parameter(void *connection, const char *name)
{
    return MHD_lookup_connection_value(connection, MHD_GET_ARGUMENT_KIND, name);
}

static enum MHD_Result answer_now(struct MHD_Connection *connection,
                                  const struct hp_api_endpoint *endpoint,
                                  const struct hp_api_request *request)
{
    struct hp_json json;
    struct hp_error err;
    hp_json_init(&json);
    int status = endpoint->answer(request, &json, &err);
    hp_json_finish(&json);
    if (status == 0)
        return hp_reply(connection, MHD_HTTP_OK, HP_TYPE_JSON, json.text, json.size);
    free(json.text);
    return hp_reply_text(connection, MHD_HTTP_BAD_REQUEST, err.text);
}

/* `path` is what follows the token. */
static enum MHD_Result answer(struct hp_server *server, struct MHD_Connection *connection,
                              const char *path, void **state)
{
    if (!*path) {
        char location[sizeof server->token.text + sizeof "//"];
        snprintf(location, sizeof location, "/%s/", server->token.text);
        return hp_reply_redirect(connection, location);
    }
    if (!*++path) {
        char *page = hp_format("%s%s", hp_page_head, hp_page_tail);
        return hp_reply(connection, MHD_HTTP_OK, HP_TYPE_HTML, page, strlen(page));
    }
    const struct hp_api_endpoint *endpoint = hp_api_endpoint_find(path);
    struct hp_api_request request = {
        .list = server->list, .parameter = parameter, .context = connection};
    struct hp_error err;
    if (!endpoint)
        return hp_reply_text(connection, MHD_HTTP_NOT_FOUND, "There is no such page.\n");
    if (!endpoint->prepare)
        return answer_now(connection, endpoint, &request);
    if (endpoint->prepare(&request, &err) < 0)
        return hp_reply_text(connection, MHD_HTTP_BAD_REQUEST, err.text);
    *state = hp_slow_request_start(&server->slow_requests, connection, endpoint, &request, &err);
    return *state ? MHD_YES : hp_reply_text(connection, MHD_HTTP_SERVICE_UNAVAILABLE, err.text);
}

/* libmicrohttpd calls it after the headers, for any body, at the end, and after a resumption. */
static enum MHD_Result on_request(void *context, struct MHD_Connection *connection, const char *url,
                                  const char *method, const char *version, const char *body,
                                  size_t *body_size, void **state)
{
    (void)version;
    (void)body;
    struct hp_server *server = context;
    if (*state && *state != &accepted)
        return hp_slow_request_reply(*state);
    const char *path = strip_token(&server->token, url);
    if (!host_is_loopback(
            MHD_lookup_connection_value(connection, MHD_HEADER_KIND, MHD_HTTP_HEADER_HOST)))
        return hp_reply_text(connection, MHD_HTTP_FORBIDDEN,
                             "hprof-view answers only as localhost; reach it with ssh -L.\n");
    if (!path)
        return hp_reply_text(connection, MHD_HTTP_FORBIDDEN,
                             "Open the whole address that hprof-view printed, with its token.\n");
    if (strcmp(method, MHD_HTTP_METHOD_GET) != 0)
        return hp_reply_text(connection, MHD_HTTP_METHOD_NOT_ALLOWED, "Only GET is served.\n");
    if (!*state || *body_size) {
        *state = &accepted;
        *body_size = 0;
        return MHD_YES;
    }
    return answer(server, connection, path, state);
}

static void on_completion(void *context, struct MHD_Connection *connection, void **state,
                          enum MHD_RequestTerminationCode reason)
{
    (void)context;
    (void)connection;
    (void)reason;
    if (*state && *state != &accepted)
        hp_slow_request_destroy(*state);
    *state = NULL;
}

/* Returns the socket, or -1, and sets the server's port. */
static int listen_on_loopback(struct hp_server *server, uint16_t port, struct hp_error *err)
{
    struct sockaddr_in address = {
        .sin_family = AF_INET, .sin_port = htons(port), .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd >= 0 && setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) == 0 &&
        bind(fd, (struct sockaddr *)&address, sizeof address) == 0 && listen(fd, SOMAXCONN) == 0 &&
        getsockname(fd, (struct sockaddr *)&address, &(socklen_t){sizeof address}) == 0) {
        server->port = ntohs(address.sin_port);
        return fd;
    }
    hp_fail(err, "cannot listen on 127.0.0.1:%u: %s; choose another --port, or none for a free one",
            port, strerror(errno));
    if (fd >= 0)
        close(fd);
    return -1;
}

static void on_signal(int number)
{
    if (number != SIGCHLD)
        stopping = 1;
}

struct hp_server *hp_server_create(struct hp_run_list *list, uint16_t port, struct hp_error *err)
{
    struct hp_server *server = hp_alloc(1, sizeof *server);
    server->list = list;
    int fd = token_init(&server->token, err) < 0 ? -1 : listen_on_loopback(server, port, err);
    if (fd < 0) {
        free(server);
        return NULL;
    }
    server->daemon = MHD_start_daemon(
        MHD_USE_EPOLL | MHD_ALLOW_SUSPEND_RESUME, 0, NULL, NULL, on_request, server,
        MHD_OPTION_LISTEN_SOCKET, fd, MHD_OPTION_CONNECTION_LIMIT, (unsigned)MAX_CONNECTIONS,
        MHD_OPTION_CONNECTION_TIMEOUT, (unsigned)IDLE_SECONDS, MHD_OPTION_NOTIFY_COMPLETED,
        on_completion, NULL, MHD_OPTION_END);
    if (!server->daemon) {
        hp_fail(err, "libmicrohttpd cannot start: %s", strerror(errno));
        free(server);
        return NULL;
    }
    /* A second interrupt ends the process at once, as during a long merge. */
    struct sigaction once = {.sa_handler = on_signal, .sa_flags = SA_RESETHAND | SA_RESTART};
    sigaction(SIGINT, &once, NULL);
    sigaction(SIGTERM, &once, NULL);
    sigaction(SIGCHLD, &(struct sigaction){.sa_handler = on_signal, .sa_flags = SA_RESTART}, NULL);
    signal(SIGPIPE, SIG_IGN);
    return server;
}

void hp_server_destroy(struct hp_server *server)
{
    hp_slow_requests_cancel_all(&server->slow_requests);
    MHD_run(server->daemon); /* which takes up the resumed connections */
    MHD_stop_daemon(server->daemon);
    free(server);
}

uint16_t hp_server_port(const struct hp_server *server)
{
    return server->port;
}

const char *hp_server_token(const struct hp_server *server)
{
    return server->token.text;
}

/* Returns whether any subprocess had ended. */
static bool reap(struct hp_server *server)
{
    bool any = false;
    int status;
    for (pid_t subprocess; (subprocess = waitpid(-1, &status, WNOHANG)) > 0; any = true)
        if (!hp_run_list_reap(server->list, subprocess, status))
            hp_slow_requests_reap(&server->slow_requests, subprocess, status);
    return any;
}

static void sleep_until_needed(struct hp_server *server, const sigset_t *usual)
{
    MHD_UNSIGNED_LONG_LONG ms;
    if (MHD_get_timeout(server->daemon, &ms) != MHD_YES || ms > MAX_SLEEP_MS)
        ms = MAX_SLEEP_MS;
    int fd = MHD_get_daemon_info(server->daemon, MHD_DAEMON_INFO_EPOLL_FD)->epoll_fd;
    ppoll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1,
          &(struct timespec){.tv_nsec = (long)ms * NS_PER_MS}, usual);
}

void hp_server_run(struct hp_server *server)
{
    /* SIGCHLD comes only during the sleep, so none is missed just before it. */
    sigset_t children, usual;
    sigemptyset(&children);
    sigaddset(&children, SIGCHLD);
    sigprocmask(SIG_BLOCK, &children, &usual);
    sigdelset(&usual, SIGCHLD);
    while (!stopping) {
        if (!reap(server))
            sleep_until_needed(server, &usual);
        hp_slow_requests_cancel_abandoned(&server->slow_requests);
        MHD_run(server->daemon);
    }
}
