/* The runs that a server offers. Requests name them by number, never by path. */
#ifndef HP_ANALYSIS_VIEWER_SERVER_RUN_LIST_H
#define HP_ANALYSIS_VIEWER_SERVER_RUN_LIST_H

#include "analysis/table/json_emitter.h"
#include "analysis/viewer/timeline/timeline.h"
#include "merge/merge.h"

#include <sys/types.h>

struct hp_served_run {
    char *name;                   /* as given; NULL for the newest run in this folder */
    char *merged;                 /* its merged.h5; NULL until it is needed */
    struct hp_timeline *timeline; /* NULL until it is needed */
    uint64_t used_at;             /* the list's `use_count` when it was last used */
    pid_t indexer; /* the subprocess that is filling the timeline's track index, or 0 */
};

struct hp_run_list {
    struct hp_merge_request request;
    const char *scratch; /* the folder for temporary files */
    HP_ARRAY(struct hp_served_run) runs;
    uint64_t use_count;
};

/* Each name is a run or a folder of runs; none stands for this folder. The caller deinitialises the
 * list, also after a failure. */
int hp_run_list_init(struct hp_run_list *list, const struct hp_merge_request *request,
                     char *const *names, size_t count, struct hp_error *err);
void hp_run_list_deinit(struct hp_run_list *list);

/* The path of the run's merged.h5, merging it first if need be. NULL on failure. */
const char *hp_run_list_merged(struct hp_run_list *list, struct hp_served_run *run,
                               struct hp_error *err);

/* Opens the run if need be, which may close another, and starts to fill its track index in the
 * background. Threads, messages and waits can be drawn at once. NULL on failure. */
struct hp_timeline *hp_run_list_timeline(struct hp_run_list *list, struct hp_served_run *run,
                                         struct hp_error *err);

/* Handles the end of a subprocess, with its wait status. False if it was no indexer. */
bool hp_run_list_reap(struct hp_run_list *list, pid_t subprocess, int status);

/* Writes the list of runs, without merging any. */
void hp_run_list_write(const struct hp_run_list *list, struct hp_json *json);

#endif
