#include "analysis/viewer/server/jobs.h"

#include "analysis/viewer/server/child.h"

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

static int answer_in_child(const struct hp_route *route, const struct hp_question *question,
                           int output)
{
    struct hp_json json;
    struct hp_error err;
    hp_json_init(&json);
    bool refused = route->answer(question, &json, &err) < 0;
    hp_json_finish(&json);
    FILE *out = fdopen(output, "w");
    bool written = out && fputs(refused ? err.text : json.text, out) >= 0 && fflush(out) == 0;
    free(json.text);
    if (!written)
        return HP_EXIT_FAILURE;
    return refused ? EXIT_REFUSED : 0;
}

static void end_job(struct hp_jobs *jobs, size_t index, unsigned status)
{
    struct hp_job *job = jobs->running[index];
    for (jobs->count--; index < jobs->count; index++)
        jobs->running[index] = jobs->running[index + 1];
    job->child = 0;
    job->status = status;
    MHD_resume_connection(job->connection);
}

static void drop(struct hp_jobs *jobs, size_t index)
{
    hp_child_stop(jobs->running[index]->child);
    end_job(jobs, index, MHD_HTTP_SERVICE_UNAVAILABLE);
}

struct hp_job *hp_job_start(struct hp_jobs *jobs, struct MHD_Connection *connection,
                            const struct hp_route *route, const struct hp_question *question,
                            struct hp_error *err)
{
    if (jobs->count == HP_MAX_JOBS)
        drop(jobs, 0);
    int output = memfd_create("hprof-answer", MFD_CLOEXEC);
    pid_t child = output < 0 ? -1 : hp_child_start();
    if (child == 0)
        _exit(answer_in_child(route, question, output));
    if (child < 0) {
        hp_fail(err, "cannot start a process to work this out: %s", strerror(errno));
        if (output >= 0)
            close(output);
        return NULL;
    }
    int socket = MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
    struct hp_job *job = hp_alloc(1, sizeof *job);
    *job = (struct hp_job){
        .connection = connection, .child = child, .socket = socket, .output = output};
    jobs->running[jobs->count++] = job;
    MHD_suspend_connection(connection);
    return job;
}

enum MHD_Result hp_job_reply(const struct hp_job *job)
{
    struct stat status;
    if (job->status == MHD_HTTP_SERVICE_UNAVAILABLE)
        return hp_reply_text(job->connection, job->status,
                             "newer requests took its place; try again");
    if (job->status == MHD_HTTP_INTERNAL_SERVER_ERROR || fstat(job->output, &status) < 0)
        return hp_reply_text(
            job->connection, MHD_HTTP_INTERNAL_SERVER_ERROR,
            "the process that worked on this died; choose fewer ranks or less time");
    char *body = hp_alloc((size_t)status.st_size + 1, 1);
    ssize_t size = pread(job->output, body, (size_t)status.st_size, 0);
    const char *type = job->status == MHD_HTTP_OK ? HP_TYPE_JSON : "text/plain; charset=utf-8";
    return hp_reply(job->connection, job->status, type, body, size < 0 ? 0 : (size_t)size);
}

void hp_job_destroy(struct hp_job *job)
{
    close(job->output);
    free(job);
}

void hp_jobs_reap(struct hp_jobs *jobs, pid_t child, int status)
{
    unsigned result = MHD_HTTP_INTERNAL_SERVER_ERROR;
    if (WIFEXITED(status) && WEXITSTATUS(status) == 0)
        result = MHD_HTTP_OK;
    else if (WIFEXITED(status) && WEXITSTATUS(status) == EXIT_REFUSED)
        result = MHD_HTTP_BAD_REQUEST;
    for (size_t i = jobs->count; i-- > 0;)
        if (jobs->running[i]->child == child)
            end_job(jobs, i, result);
}

void hp_jobs_drop_unwanted(struct hp_jobs *jobs)
{
    for (size_t i = jobs->count; i-- > 0;)
        if (poll(&(struct pollfd){.fd = jobs->running[i]->socket, .events = POLLRDHUP}, 1, 0) > 0)
            drop(jobs, i);
}

void hp_jobs_drop_all(struct hp_jobs *jobs)
{
    while (jobs->count)
        drop(jobs, 0);
}
