/* One open rank file, whose writer may be alive, finished or dead. */
#ifndef HP_MERGE_INPUT_RANK_FILE_H
#define HP_MERGE_INPUT_RANK_FILE_H

#include "merge/h5.h"

/* The state has passed its checksum. The contents of the tables have not been checked. */
struct hp_rank_file {
    hid_t file;
    uint64_t size;
    struct hp_state_row state; /* its counts are those of the rows below */
    void *tables[HP_TABLE_COUNT];
    struct hp_open_call_row *open_calls;
    struct hp_total_row *totals;
    struct hp_event_tables events;
    bool damaged; /* there are fewer rows than were written */
};

/* The error completes the sentence "The file was skipped: ...". */
int hp_rank_file_open(struct hp_rank_file *file, const char *path, struct hp_error *err);
void hp_rank_file_close(struct hp_rank_file *file);

/* These return "" for what is not there. */
const char *hp_rank_file_string(const struct hp_rank_file *file, uint64_t offset);
const char *hp_rank_file_fact(const struct hp_rank_file *file, const char *key);

#endif
