/* Requests whose connections are suspended while a subprocess computes their answers. */
#ifndef HP_ANALYSIS_VIEWER_SERVER_SLOW_REQUESTS_H
#define HP_ANALYSIS_VIEWER_SERVER_SLOW_REQUESTS_H

#include "analysis/viewer/server/endpoints.h"
#include "analysis/viewer/server/reply.h"

enum {
    HP_MAX_SLOW_REQUESTS = 4 /* at once, since the node is shared; one more cancels the oldest */
};

struct hp_slow_request {
    struct MHD_Connection *connection;
    pid_t subprocess; /* 0 once it has ended, and the connection is resumed */
    int socket;
    int output;      /* a file with the answer, or with why there is none */
    unsigned status; /* of HTTP, once it has ended */
};

/* All zeros is empty. */
struct hp_slow_requests {
    struct hp_slow_request *running[HP_MAX_SLOW_REQUESTS]; /* oldest first */
    size_t count;
};

/* Suspends the connection until the answer is there. NULL on failure. */
struct hp_slow_request *hp_slow_request_start(struct hp_slow_requests *slow_requests,
                                              struct MHD_Connection *connection,
                                              const struct hp_api_endpoint *endpoint,
                                              const struct hp_api_request *request,
                                              struct hp_error *err);

/* For a request whose subprocess has ended. */
enum MHD_Result hp_slow_request_reply(const struct hp_slow_request *slow);
void hp_slow_request_destroy(struct hp_slow_request *slow);

/* Handles the end of a subprocess, with its wait status. */
void hp_slow_requests_reap(struct hp_slow_requests *slow_requests, pid_t subprocess, int status);

/* Cancel the requests whose clients have hung up, or all. */
void hp_slow_requests_cancel_abandoned(struct hp_slow_requests *slow_requests);
void hp_slow_requests_cancel_all(struct hp_slow_requests *slow_requests);

#endif
