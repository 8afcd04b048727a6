/* merged.h5: writing it, and reading it back. */
#ifndef HP_MERGE_RUN_MERGED_FILE_H
#define HP_MERGE_RUN_MERGED_FILE_H

#include "merge/run/h5.h"

struct hp_merged_file;

/* These return NULL or -1 on failure, and leave the cause in errno. */
struct hp_merged_file *hp_merged_file_create(const char *path);
/* Opens a complete file, to add datasets to it and to write its tables again. */
struct hp_merged_file *hp_merged_file_update(const char *path);

/* Copies all of the run's blocks, still compressed, to a file that was just created. Their rows
 * must number the signature chunks in turn. */
int hp_merged_file_add_events(struct hp_merged_file *merged, const struct hp_run *run,
                              struct hp_block_source source);

/* Creates or replaces a dataset from compressed chunks of `chunk_rows` rows each. */
int hp_merged_file_add_table(struct hp_merged_file *merged, const struct hp_schema *schema,
                             size_t chunk_rows, struct hp_block_source source, size_t chunk_count);

/* Writes or replaces every table of `run`, and marks the file with HP_ANALYSIS_VERSION. */
int hp_merged_file_write(struct hp_merged_file *merged, const struct hp_run *run);

/* Replaces the one table whose array is at that offset in struct hp_run. */
int hp_merged_file_write_table(struct hp_merged_file *merged, const struct hp_run *run,
                               size_t offset);

/* NULL if `path` is no merged file that this version can read; *newer, unless it is NULL, tells
 * whether its version is the reason. */
struct hp_merged_file *hp_merged_file_open(const char *path, bool *newer, struct hp_error *err);

/* 0 if the file does not say. */
uint32_t hp_merged_file_analysis_version(const struct hp_merged_file *merged);

/* Fails, with advice, if the file is of an earlier analysis version. */
int hp_merged_file_require_current(const struct hp_merged_file *merged, struct hp_error *err);

/* From now on, this process and its children get the file at `copy_path` whenever they open `path`.
 * The caller may then remove the copy's name. */
int hp_merged_file_substitute(const char *path, const char *copy_path, struct hp_error *err);

enum hp_merged_file_part {
    HP_READ_SUMMARY, /* only `summary` and `strings` */
    HP_READ_PROFILE,
    HP_READ_FOR_EVENTS,    /* all but the tables `for_views`; fails for an outdated file */
    HP_READ_EVERYTHING,    /* fails likewise */
    HP_READ_FOR_MIGRATION, /* all that the file's own analysis version has */
};

/* Reads and checks tables. The caller deinitialises `run`, also after a failure. */
int hp_merged_file_read(struct hp_merged_file *merged, enum hp_merged_file_part part,
                        struct hp_run *run, struct hp_error *err);

/* The blocks of `run`, which was read whole from this file. Valid while both exist. */
struct hp_block_source hp_merged_file_blocks(struct hp_merged_file *merged,
                                             const struct hp_run *run);

/* The compressed chunks of a dataset, while the file is open. Sets *chunk_rows unless it is NULL.
 * If the dataset is missing or damaged, every fetch fails. */
struct hp_block_source hp_merged_file_chunks(struct hp_merged_file *merged,
                                             const struct hp_schema *schema, size_t *chunk_rows);

/* -1 if what was written could not be flushed. Accepts NULL. */
int hp_merged_file_close(struct hp_merged_file *merged);

#endif
