/* Where an export goes. It is written inside a temporary folder beside its path, and moved there
 * only when it is whole. One at a time in a process. */
#ifndef HP_ANALYSIS_EXPORT_DESTINATION_H
#define HP_ANALYSIS_EXPORT_DESTINATION_H

#include "runtime/base/error.h"

#include <stdbool.h>

/* All in an exported folder is named after it: traces.otf2, traces.def, traces/ */
#define HP_ARCHIVE_NAME "traces"

enum hp_destination_kind {
    HP_TO_STREAM, /* a file, which may also be gzipped, a pipe, or "-" for standard output */
    HP_TO_FILE,
    HP_TO_FOLDER
};

struct hp_destination {
    const char *name;     /* as typed */
    char *path;           /* where it ends up; NULL if it is written in place */
    char *temporary_path; /* where a format writes; if that is a folder, it does not exist yet */
    const char *scratch;  /* a folder for temporary files */
    int fd;               /* of a stream, else -1 */
    bool gzip, replaces;
    int cause;         /* errno of the first failure to write, or 0 */
    const char *place; /* what could not be written, if not the export itself */
};

/* Refuses a path that holds anything, unless `force`. Until the end, an exit or a fatal signal
 * removes the temporary folder. The caller ends the destination also after a failure. */
int hp_destination_begin(struct hp_destination *destination, const char *name,
                         enum hp_destination_kind kind, bool force, struct hp_error *err);
void hp_destination_end(struct hp_destination *destination);

/* Keeps the first cause, an errno. 0 stands for EIO. */
void hp_destination_fail(struct hp_destination *destination, int cause);

/* -1 if any write has failed. */
int hp_destination_check(const struct hp_destination *destination, struct hp_error *err);

/* Checks, and moves the export to its path. */
int hp_destination_commit(struct hp_destination *destination, struct hp_error *err);

bool hp_ends_with(const char *text, const char *suffix); /* whatever the case */

#endif
