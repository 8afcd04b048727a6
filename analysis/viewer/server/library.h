/* The runs that a server offers. Requests name them by number, never by path. */
#ifndef HP_ANALYSIS_VIEWER_SERVER_LIBRARY_H
#define HP_ANALYSIS_VIEWER_SERVER_LIBRARY_H

#include "analysis/table/json_emitter.h"
#include "analysis/viewer/timeline/gather.h"
#include "merge/merge.h"

#include <sys/types.h>

/* The first tracks come soon, and a second child then gathers them again with all the rest. */
enum {
    HP_INDEX_STAGES = 2
};

struct hp_served_run {
    char *name;             /* as given; NULL for the newest run in this folder */
    char *merged;           /* its merged.h5; NULL until it is needed */
    struct hp_scene *scene; /* NULL until it is needed */
    uint64_t used_at;
    unsigned stage;       /* how many are done */
    pid_t indexer;        /* the child that is filling `next`, or 0 */
    struct hp_shelf next; /* valid while there is one */
};

struct hp_library {
    struct hp_merge_request request;
    const char *scratch; /* the folder for temporary files */
    HP_ARRAY(struct hp_served_run) runs;
    uint64_t clock;
};

/* Each name is a run or a folder of runs; none stands for this folder. The caller deinitialises the
 * library, also after a failure. */
int hp_library_init(struct hp_library *library, const struct hp_merge_request *request,
                    char *const *names, size_t count, struct hp_error *err);
void hp_library_deinit(struct hp_library *library);

/* The path of the run's merged.h5, merging it first if need be. NULL on failure. */
const char *hp_library_merged(struct hp_library *library, struct hp_served_run *run,
                              struct hp_error *err);

/* Opens the run if need be, which may close another. NULL on failure. */
struct hp_scene *hp_library_scene(struct hp_library *library, struct hp_served_run *run,
                                  struct hp_error *err);

/* Takes the news that a child has ended. False if it was none of the library's. */
bool hp_library_reap(struct hp_library *library, pid_t child, int status);

/* Writes the list of runs, without merging any. */
void hp_library_write(const struct hp_library *library, struct hp_json *json);

#endif
