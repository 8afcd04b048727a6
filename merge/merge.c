#include "merge/merge.h"

#include "merge/parallel/broadcast.h"
#include "merge/parallel/pool.h"
#include "merge/parallel/transport.h"
#include "merge/passes.h"
#include "merge/run/output.h"
#include "merge/run/tables.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

enum freshness {
    OUTDATED, /* or missing, or damaged */
    CURRENT,
    TOO_NEW
};

/* Sets the error if the file is too new. */
static enum freshness judge(const char *path, struct hp_location *location, const char *debug_path,
                            struct hp_error *err)
{
    bool newer = false;
    struct hp_merged_file *store = hp_merged_file_open(path, &newer, err);
    if (!store)
        return newer ? TOO_NEW : OUTDATED;
    for (size_t i = 0; i < location->inputs.count; i++)
        hp_input_refresh(&location->inputs.items[i]);
    struct hp_run run;
    bool current = hp_merged_file_read(store, HP_READ_SUMMARY, &run, err) == 0 &&
                   run.summary.items->inputs == hp_location_fingerprint(location);
    /* Another debug path may name more functions; asking for none leaves the names alone. */
    if (current && debug_path && *debug_path)
        current = strcmp(hp_run_text(&run, run.summary.items->debug_path), debug_path) == 0;
    hp_run_deinit(&run);
    hp_merged_file_close(store);
    return current ? CURRENT : OUTDATED;
}

/* What the leader tells the other processes. */
struct order {
    bool merges; /* or else they may go */
    unsigned threads;
};

static int lead(const struct hp_merge_request *request, struct hp_location *location,
                const char *folder, struct hp_merged_file *store, struct hp_error *err)
{
    hp_broadcast(&(struct order){true, request->threads}, sizeof(struct order));
    hp_broadcast_text((char **)&folder);
    hp_location_broadcast(location);
    int status = hp_passes_run(request, location, folder, store, err);
    hp_transport_leave();
    return status;
}

void hp_merge_serve(void)
{
    struct order order;
    hp_broadcast(&order, sizeof order);
    if (order.merges) {
        struct hp_merge_request request = {.threads = order.threads};
        struct hp_location location = {0};
        struct hp_error err; /* the leader gets it too, and reports it */
        char *folder = NULL;
        hp_broadcast_text(&folder);
        hp_location_broadcast(&location);
        hp_passes_run(&request, &location, folder, NULL, &err);
        hp_location_deinit(&location);
        free(folder);
    }
    hp_transport_leave();
}

void hp_merge_dismiss(void)
{
    hp_broadcast(&(struct order){.merges = false}, sizeof(struct order));
    hp_transport_leave();
}

static int write_merged(const struct hp_merge_request *request, struct hp_location *location,
                        const char *folder, const char *path, struct hp_error *err)
{
    const char *temporary = hp_output_begin(folder, err);
    if (!temporary)
        return -1;
    errno = 0;
    struct hp_merged_file *store = hp_merged_file_create(temporary);
    int status = store ? lead(request, location, folder, store, err)
                       : hp_output_fail(folder, errno ? errno : EIO, err);
    if (hp_merged_file_close(store) < 0 && status == 0)
        status = hp_output_fail(folder, errno ? errno : EIO, err);
    if (status == 0)
        return hp_output_commit(folder, path, err);
    hp_output_abandon();
    return -1;
}

static char *ensure(const struct hp_merge_request *request, struct hp_location *location,
                    struct hp_error *err)
{
    if (!location->inputs.count) {
        struct hp_merged_file *store = hp_merged_file_open(location->merged, NULL, err);
        char *path = store ? hp_strdup(location->merged) : NULL;
        hp_merged_file_close(store);
        return path;
    }
    const char *folder = request->output ? request->output : location->folder;
    char *path =
        request->output ? hp_format("%s/%s", folder, HP_MERGED_NAME) : hp_strdup(location->merged);
    enum freshness freshness =
        request->force ? OUTDATED : judge(path, location, request->debug_path, err);
    if (freshness == CURRENT ||
        (freshness == OUTDATED && write_merged(request, location, folder, path, err) == 0))
        return path;
    free(path);
    return NULL;
}

char *hp_merge_ensure(const struct hp_merge_request *request, struct hp_error *err)
{
    struct hp_location location;
    char *path = NULL;
    if (hp_location_init(&location, request->run, err) == 0)
        path = ensure(request, &location, err);
    hp_location_deinit(&location);
    hp_merge_dismiss();
    return path;
}
