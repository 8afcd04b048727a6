/* Requests that wait while a child works out their answers. */
#ifndef HP_ANALYSIS_VIEWER_SERVER_JOBS_H
#define HP_ANALYSIS_VIEWER_SERVER_JOBS_H

#include "analysis/viewer/server/reply.h"
#include "analysis/viewer/server/routes.h"

enum {
    HP_MAX_JOBS = 4 /* at once, since the node is shared; another ends the oldest */
};

struct hp_job {
    struct MHD_Connection *connection;
    pid_t child; /* 0 once it has ended, and the connection is resumed */
    int socket;
    int output; /* the answer, or why there is none */
    unsigned status;
};

/* All zeros is empty. */
struct hp_jobs {
    struct hp_job *running[HP_MAX_JOBS]; /* oldest first */
    size_t count;
};

/* Suspends the connection until the answer is there. NULL on failure. */
struct hp_job *hp_job_start(struct hp_jobs *jobs, struct MHD_Connection *connection,
                            const struct hp_route *route, const struct hp_question *question,
                            struct hp_error *err);

/* For a job that has ended. */
enum MHD_Result hp_job_reply(const struct hp_job *job);
void hp_job_destroy(struct hp_job *job);

/* Takes the news that a child has ended. */
void hp_jobs_reap(struct hp_jobs *jobs, pid_t child, int status);

/* Ends the jobs whose askers have hung up, or all. */
void hp_jobs_drop_unwanted(struct hp_jobs *jobs);
void hp_jobs_drop_all(struct hp_jobs *jobs);

#endif
