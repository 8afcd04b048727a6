/* One open rank file, whose writer may be alive, finished or dead. */
#ifndef HP_MERGE_INPUT_RANK_FILE_H
#define HP_MERGE_INPUT_RANK_FILE_H

#include "merge/run/h5.h"

/* How an error begins if the file may not be opened. Released files have it in their notes. */
#define HP_UNREADABLE_FILE "it cannot be read"

/* How much of the GPU's or a collector's table belongs to the snapshot that was read. */
struct hp_table_extent {
    uint64_t rows; /* HP_ROWS_UNCOUNTED in a file without `checks` */
    /* Of a collector's table: further rows, which have passed their checksum. */
    void *recent;
    uint32_t recent_count;
};

#define HP_ROWS_UNCOUNTED UINT64_MAX

/* The state has passed its checksum, and unless `damaged`, so have the tables that have one. That
 * does not make their contents valid. */
struct hp_rank_file {
    hid_t file;
    uint64_t size;
    struct hp_state_row state; /* its counts are those of the rows below */
    void *tables[HP_TABLE_COUNT];
    struct hp_open_call_row *open_calls;
    struct hp_total_row *totals;
    struct hp_event_tables events;
    struct hp_table_extent gpu_extent, collector_extents[HP_COLLECTOR_TABLE_COUNT];
    bool damaged; /* the rows are not all those that were written */

    /* Empty at first: see merge/input/staged_rank.h. Ranges are in the staging file. */
    HP_ARRAY(struct hp_row_range) staged_blocks; /* of the blocks before the first unreadable one */
    HP_ARRAY(struct hp_row_range) staged_gpu_chunks;
    HP_ARRAY(struct hp_gpu_chunk_row) gpu_chunks; /* one for each of those */
    HP_ARRAY(struct hp_device_row) devices;       /* that the rank used */
    struct hp_rows collector_rows[HP_MAX_COLLECTOR_TABLES];
    bool extras_damaged; /* in the tables of the GPU or of a collector */
};

/* The error completes the sentence "The file was skipped: ...". */
int hp_rank_file_open(struct hp_rank_file *file, const char *path, struct hp_error *err);
void hp_rank_file_close(struct hp_rank_file *file);

/* Whether a recorder has the file open, or was killed, and has changed it in the last seconds. A
 * network file system may then hold a part of a snapshot. `change` is any number that tells one
 * version of the file from the next. It also drops what this machine has cached of the file. */
bool hp_rank_file_is_being_written(const char *path, uint64_t *change);

/* Whether all of its events could be read. Only then do its totals and open calls count. */
static inline bool hp_rank_file_is_whole(const struct hp_rank_file *file)
{
    return !file->damaged && file->staged_blocks.count == file->state.rows[HP_TABLE_BLOCKS];
}

/* As much of the rank's row as it takes to check the file's other rows. */
static inline struct hp_rank_row hp_rank_file_limits(const struct hp_rank_file *file)
{
    return (struct hp_rank_row){.state_ticks = file->state.ticks,
                                .threads.count = file->state.rows[HP_TABLE_THREADS],
                                .paths.count = file->state.rows[HP_TABLE_PATHS],
                                .rank = file->state.rank,
                                .rank_process = file->state.rank_process,
                                .closed = file->state.closed != 0};
}

/* A string by its offset, and a value of the metadata (the table `facts`) by its key. Both return
 * "" for what is not there. */
const char *hp_rank_file_string(const struct hp_rank_file *file, uint64_t offset);
const char *hp_rank_file_metadata(const struct hp_rank_file *file, const char *key);

#endif
