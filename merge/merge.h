/* From a run's rank files to its merged.h5. */
#ifndef HP_MERGE_MERGE_H
#define HP_MERGE_MERGE_H

#include "runtime/base/error.h"

#include <stdbool.h>

struct hp_query;

struct hp_merge_request {
    const char *command; /* the name on progress lines and warnings, which go to standard error */
    const char *run;     /* a run's folder or its merged.h5; NULL: the newest run in this folder */
    const char *output;  /* the folder for merged.h5; NULL: the run's own */
    const char *debug_path; /* more folders with debug files, joined by ':'; may be NULL */
    unsigned threads;       /* 0: as many as suit this machine */
    bool force;             /* merge even if merged.h5 is up to date */
    /* Asks for the predictions that a new file should store (merge/whatif/predict.h), or NULL. */
    void (*predict)(const struct hp_query *query);
};

/* Finds the run, merges it unless that has been done, and returns the path of its merged.h5,
 * which the caller frees. NULL on failure. Damaged rank files are skipped, with a note. */
char *hp_merge_ensure(const struct hp_merge_request *request, struct hp_error *err);

struct hp_location;
struct hp_merged_file;
struct hp_trace;

/* For hp_merge_ensure: merges the rank files into `file`, with the other processes' help.
 * Temporary files go to `folder`. */
int hp_merge_as_root(const struct hp_merge_request *request, struct hp_location *location,
                     const char *folder, struct hp_merged_file *file, struct hp_error *err);

/* For a migration, in one process: computes the stored results of a merged run again from its
 * events. The indexed tables go to `file`, a copy of the trace's own, and the rest to the trace's
 * run. Sets `met_damage` to whether some events could not be read. */
int hp_merge_stored_events(struct hp_trace *trace, const char *folder, unsigned threads,
                           struct hp_merged_file *file, bool *met_damage, struct hp_error *err);

/* With several processes (merge/parallel/transport.h) the root calls hp_merge_ensure, or if it has
 * nothing to merge hp_merge_dismiss, while the others call hp_merge_serve.
 * Each is on its own afterwards. */
void hp_merge_serve(void);
void hp_merge_dismiss(void);

#endif
