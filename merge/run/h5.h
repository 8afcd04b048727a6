/* Reading HDF5 files that may be damaged, for both of hprof's formats. One thread at a time. */
#ifndef HP_MERGE_RUN_H5_H
#define HP_MERGE_RUN_H5_H

#include "merge/run/packed_block.h"
#include "merge/run/run.h"
#include "runtime/format/schema.h"

/* A root attribute that is one number. False on failure. Writing replaces an existing one. */
bool hp_h5_read_number(hid_t file, const char *name, uint32_t *number);
bool hp_h5_write_number(hid_t file, const char *name, uint32_t number);

enum hp_format_match {
    HP_FORMAT_KNOWN,
    HP_FORMAT_FOREIGN,
    HP_FORMAT_NEWER
};

/* Compares the root attributes with the format and the newest version known. */
enum hp_format_match hp_h5_check_format(hid_t file, const char *format, uint32_t newest,
                                        uint32_t *version);

/* Opens a table if it has one dimension and the columns of `schema`; negative otherwise. */
hid_t hp_h5_open_table(hid_t file, const struct hp_schema *schema, uint64_t *rows);

/* Reads rows [first, first + count) to the start of `rows`. Negative on failure. */
int hp_h5_read_rows(hid_t table, const struct hp_schema *schema, uint64_t first, uint64_t count,
                    void *rows);

/* The tables `events` and `signatures` of a file. */
struct hp_event_tables {
    hid_t events, signatures;
};

/* Tables that cannot be opened make every fetch fail. Closing the file closes them. */
struct hp_event_tables hp_h5_open_events(hid_t file);

/* Appends a chunk to `packed`, as it is stored. */
bool hp_h5_fetch_chunk(hid_t table, uint64_t chunk, size_t chunk_rows, size_t row_size,
                       struct hp_packed_block *packed);

/* Reads the chunks of block `number`, whose row is valid, as they are stored. */
bool hp_h5_fetch_block(struct hp_event_tables tables, uint64_t number,
                       const struct hp_block_row *row, struct hp_packed_block *packed);

bool hp_h5_fetch_gpu_chunk(hid_t table, uint64_t number, struct hp_packed_block *packed);

#endif
