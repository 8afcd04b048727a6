/* The temporary name under which merged.h5 is written. One at a time in a process. */
#ifndef HP_MERGE_RUN_OUTPUT_H
#define HP_MERGE_RUN_OUTPUT_H

#include "runtime/base/error.h"

/* TMPDIR, or else /tmp. */
const char *hp_temporary_folder(void);

/* Makes `folder` if need be, and returns a path in it that is valid until the commit or the
 * abandon. The file is removed if the process is interrupted or exits first. It gets the
 * permissions of the file at `path`, which it is to replace. NULL on failure. */
const char *hp_merge_output_begin(const char *folder, const char *path, struct hp_error *err);

/* The same in a folder that other users share, such as /tmp: only this user can open the file.
 * NULL on failure, with the cause in errno. */
const char *hp_merge_output_begin_private(const char *folder);

/* Creates a second file beside it, for other processes to open. It is removed along with the first,
 * or by hp_merge_output_unshare. NULL on failure. */
const char *hp_merge_output_share(const char *folder, struct hp_error *err);
void hp_merge_output_unshare(void);

/* Makes another process remove both files if it ends in between: its launcher will then kill their
 * creator, perhaps outright. `path` is that of the second file. */
void hp_merge_output_watch(const char *path);
void hp_merge_output_unwatch(void);

/* Gives the file its final name, once its contents are on disk. */
int hp_merge_output_commit(const char *folder, const char *path, struct hp_error *err);
void hp_merge_output_abandon(void);

/* Records that writing in `folder` failed with errno `cause`. The advice differs if that is the
 * very string that hp_temporary_folder() returns. Returns -1. */
int hp_merge_output_fail(const char *folder, int cause, struct hp_error *err);

/* Starts to put the file so far on the disk, so that the commit has less to wait for. */
void hp_merge_output_write_behind(void);

/* For a file that has no name any more. The kernel frees it with its last descriptor, which takes
 * a second or so for each gigabyte. */
void hp_close_in_background(int fd);

#endif
