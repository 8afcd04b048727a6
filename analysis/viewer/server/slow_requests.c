#include "analysis/viewer/server/slow_requests.h"

#include "analysis/viewer/server/subprocess.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    EXIT_REFUSED = 4 /* the output says why */
};

static int answer_in_subprocess(const struct hp_api_endpoint *endpoint,
                                const struct hp_api_request *request, int output)
{
    struct hp_json json;
    struct hp_error err;
    hp_json_init(&json);
    bool refused = endpoint->answer(request, &json, &err) < 0;
    hp_json_finish(&json);
    FILE *out = fdopen(output, "w");
    bool written = out && fputs(refused ? err.text : json.text, out) >= 0 && fflush(out) == 0;
    free(json.text);
    if (!written)
        return HP_EXIT_FAILURE;
    return refused ? EXIT_REFUSED : 0;
}

static void resume(struct hp_slow_requests *slow_requests, size_t index, unsigned status)
{
    struct hp_slow_request *slow = slow_requests->running[index];
    for (slow_requests->count--; index < slow_requests->count; index++)
        slow_requests->running[index] = slow_requests->running[index + 1];
    slow->subprocess = 0;
    slow->status = status;
    MHD_resume_connection(slow->connection);
}

static void cancel(struct hp_slow_requests *slow_requests, size_t index)
{
    hp_subprocess_stop(slow_requests->running[index]->subprocess);
    resume(slow_requests, index, MHD_HTTP_SERVICE_UNAVAILABLE);
}

struct hp_slow_request *hp_slow_request_start(struct hp_slow_requests *slow_requests,
                                              struct MHD_Connection *connection,
                                              const struct hp_api_endpoint *endpoint,
                                              const struct hp_api_request *request,
                                              struct hp_error *err)
{
    if (slow_requests->count == HP_MAX_SLOW_REQUESTS)
        cancel(slow_requests, 0);
    int output = memfd_create("hprof-answer", MFD_CLOEXEC);
    pid_t subprocess = output < 0 ? -1 : hp_subprocess_start();
    if (subprocess == 0)
        _exit(answer_in_subprocess(endpoint, request, output));
    if (subprocess < 0) {
        hp_fail(err, "cannot start a process to work this out: %s", strerror(errno));
        if (output >= 0)
            close(output);
        return NULL;
    }
    int socket = MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
    struct hp_slow_request *slow = hp_alloc(1, sizeof *slow);
    *slow = (struct hp_slow_request){
        .connection = connection, .subprocess = subprocess, .socket = socket, .output = output};
    slow_requests->running[slow_requests->count++] = slow;
    MHD_suspend_connection(connection);
    return slow;
}

enum MHD_Result hp_slow_request_reply(const struct hp_slow_request *slow)
{
    struct stat status;
    if (slow->status == MHD_HTTP_SERVICE_UNAVAILABLE)
        return hp_reply_text(slow->connection, slow->status,
                             "newer requests took its place; try again");
    if (slow->status == MHD_HTTP_INTERNAL_SERVER_ERROR || fstat(slow->output, &status) < 0)
        return hp_reply_text(
            slow->connection, MHD_HTTP_INTERNAL_SERVER_ERROR,
            "the process that worked on this died; choose fewer ranks or less time");
    char *body = hp_alloc((size_t)status.st_size + 1, 1);
    ssize_t size = pread(slow->output, body, (size_t)status.st_size, 0);
    const char *type = slow->status == MHD_HTTP_OK ? HP_TYPE_JSON : "text/plain; charset=utf-8";
    return hp_reply(slow->connection, slow->status, type, body, size < 0 ? 0 : (size_t)size);
}

void hp_slow_request_destroy(struct hp_slow_request *slow)
{
    close(slow->output);
    free(slow);
}

void hp_slow_requests_reap(struct hp_slow_requests *slow_requests, pid_t subprocess, int status)
{
    unsigned result = MHD_HTTP_INTERNAL_SERVER_ERROR;
    if (WIFEXITED(status) && WEXITSTATUS(status) == 0)
        result = MHD_HTTP_OK;
    else if (WIFEXITED(status) && WEXITSTATUS(status) == EXIT_REFUSED)
        result = MHD_HTTP_BAD_REQUEST;
    for (size_t i = slow_requests->count; i-- > 0;)
        if (slow_requests->running[i]->subprocess == subprocess)
            resume(slow_requests, i, result);
}

void hp_slow_requests_cancel_abandoned(struct hp_slow_requests *slow_requests)
{
    for (size_t i = slow_requests->count; i-- > 0;)
        if (poll(&(struct pollfd){.fd = slow_requests->running[i]->socket, .events = POLLRDHUP}, 1,
                 0) > 0)
            cancel(slow_requests, i);
}

void hp_slow_requests_cancel_all(struct hp_slow_requests *slow_requests)
{
    while (slow_requests->count)
        cancel(slow_requests, 0);
}
