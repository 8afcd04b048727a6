/* Row structs as HDF5 types, and the tables of a rank file. HDF5 is not thread safe. */
#ifndef HP_FORMAT_SCHEMA_H
#define HP_FORMAT_SCHEMA_H

#include "runtime/format/gpu_rows.h"
#include "runtime/format/row_macros.h"
#include "runtime/format/rows.h"

#include <hdf5.h>
#include <stddef.h>

extern const struct hp_schema hp_rank_tables[HP_TABLE_COUNT];
extern const struct hp_schema hp_event_schema, hp_signature_schema, hp_state_schema;
extern const struct hp_schema hp_device_schema, hp_gpu_schema, hp_check_schema;
extern const struct hp_schema hp_open_call_schemas[2], hp_total_schemas[2];

/* The type of a row, in memory and in files alike. The caller closes it. */
hid_t hp_schema_type(const struct hp_schema *schema);

/* Creates an empty, extensible table. Returns a negative id on failure. */
hid_t hp_schema_create(hid_t parent, const struct hp_schema *schema, size_t chunk_rows,
                       int compressed);

/* Writes rows [first, first + count), extending the table if need be. Negative on failure. */
int hp_schema_write(hid_t dataset, uint64_t first, uint64_t count, const void *rows);

/* Writes the root attributes "format" and "version". Negative on failure. */
int hp_schema_stamp(hid_t file, const char *format, uint32_t version);

/* A file access list that does without file locks, which NFS and DVS may lack. It also silences
 * HDF5's own error printing. The caller closes it. */
hid_t hp_schema_access(void);

#endif
