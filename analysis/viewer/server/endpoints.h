/* The endpoints from which the page gets its JSON. Nothing here knows HTTP. */
#ifndef HP_ANALYSIS_VIEWER_SERVER_ENDPOINTS_H
#define HP_ANALYSIS_VIEWER_SERVER_ENDPOINTS_H

#include "analysis/viewer/server/run_list.h"

struct hp_api_request {
    struct hp_run_list *list;
    /* The value of a parameter, or NULL. */
    const char *(*parameter)(void *context, const char *name);
    void *context;
};

struct hp_api_endpoint {
    const char *name;
    /* For a slow endpoint: the part that runs in the server, before `answer` runs
     * in a subprocess. */
    int (*prepare)(const struct hp_api_request *request, struct hp_error *err);
    /* Writes one JSON value, which is thrown away on a failure. */
    int (*answer)(const struct hp_api_request *request, struct hp_json *json, struct hp_error *err);
};

/* NULL if there is none. */
const struct hp_api_endpoint *hp_api_endpoint_find(const char *name);

#endif
