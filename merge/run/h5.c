#include "merge/run/h5.h"

#include <string.h>

/* Reads an attribute that is a single value of class `class`. */
static bool read_attribute(hid_t file, const char *name, H5T_class_t class, hid_t type, void *value)
{
    hid_t attribute = H5Aopen(file, name, H5P_DEFAULT);
    if (attribute < 0)
        return false;
    hid_t stored = H5Aget_type(attribute), space = H5Aget_space(attribute);
    bool read = H5Tget_class(stored) == class && H5Tis_variable_str(stored) <= 0 &&
                H5Sget_simple_extent_npoints(space) == 1 && H5Aread(attribute, type, value) >= 0;
    H5Sclose(space);
    H5Tclose(stored);
    H5Aclose(attribute);
    return read;
}

bool hp_h5_read_number(hid_t file, const char *name, uint32_t *number)
{
    return read_attribute(file, name, H5T_INTEGER, H5T_NATIVE_UINT32, number);
}

bool hp_h5_write_number(hid_t file, const char *name, uint32_t number)
{
    if (H5Aexists(file, name) > 0 && H5Adelete(file, name) < 0)
        return false;
    hid_t space = H5Screate(H5S_SCALAR);
    hid_t attribute = H5Acreate2(file, name, H5T_STD_U32LE, space, H5P_DEFAULT, H5P_DEFAULT);
    bool written = H5Awrite(attribute, H5T_NATIVE_UINT32, &number) >= 0;
    H5Aclose(attribute);
    H5Sclose(space);
    return written;
}

enum hp_format_match hp_h5_check_format(hid_t file, const char *format, uint32_t newest,
                                        uint32_t *version)
{
    char found[32] = "";
    hid_t text = H5Tcopy(H5T_C_S1);
    H5Tset_size(text, sizeof found - 1);
    bool ours = read_attribute(file, "format", H5T_STRING, text, found) &&
                strcmp(found, format) == 0 && hp_h5_read_number(file, "version", version) &&
                *version > 0;
    H5Tclose(text);
    return !ours ? HP_FORMAT_FOREIGN : *version > newest ? HP_FORMAT_NEWER : HP_FORMAT_KNOWN;
}

/* A merge opens a dozen tables in each of thousands of files, so their types are built only once.
 * The caller must not close the type. */
static hid_t row_type(const struct hp_schema *schema)
{
    static struct hp_map types; /* the address of a list of fields, to its type */
    uint64_t *type = hp_map_at(&types, (uintptr_t)schema->fields);
    if (!*type)
        *type = (uint64_t)hp_schema_type(schema);
    return (hid_t)*type;
}

/* HDF5 would leave the columns that a table lacks as they were, without a word. */
static bool has_columns(hid_t table, const struct hp_schema *schema)
{
    hid_t type = H5Dget_type(table);
    bool has = H5Tget_class(type) == (schema->fields ? H5T_COMPOUND : H5T_INTEGER);
    struct hp_field columns[HP_MAX_COLUMNS];
    size_t count = hp_schema_columns(schema, columns);
    for (size_t i = 0; has && i < count; i++)
        has = H5Tget_member_index(type, columns[i].name) >= 0;
    H5Tclose(type);
    return has;
}

hid_t hp_h5_open_table(hid_t file, const struct hp_schema *schema, uint64_t *rows)
{
    hid_t table = H5Dopen2(file, schema->name, H5P_DEFAULT);
    if (table < 0)
        return table;
    hid_t space = H5Dget_space(table);
    hsize_t extent = 0;
    bool fits = H5Sget_simple_extent_ndims(space) == 1 &&
                H5Sget_simple_extent_dims(space, &extent, NULL) == 1 && has_columns(table, schema);
    H5Sclose(space);
    if (!fits) {
        H5Dclose(table);
        return H5I_INVALID_HID;
    }
    *rows = extent;
    return table;
}

int hp_h5_read_rows(hid_t table, const struct hp_schema *schema, uint64_t first, uint64_t count,
                    void *rows)
{
    if (!count)
        return 0;
    hid_t space = H5Dget_space(table);
    hid_t memory = H5Screate_simple(1, &(hsize_t){count}, NULL);
    H5Sselect_hyperslab(space, H5S_SELECT_SET, &(hsize_t){first}, NULL, &(hsize_t){count}, NULL);
    herr_t status = H5Dread(table, row_type(schema), memory, space, H5P_DEFAULT, rows);
    H5Sclose(memory);
    H5Sclose(space);
    return status;
}

struct hp_event_tables hp_h5_open_events(hid_t file)
{
    uint64_t rows;
    return (struct hp_event_tables){hp_h5_open_table(file, &hp_event_schema, &rows),
                                    hp_h5_open_table(file, &hp_signature_schema, &rows)};
}

bool hp_h5_fetch_chunk(hid_t table, uint64_t chunk, size_t chunk_rows, size_t row_size,
                       struct hp_packed_block *packed)
{
    hsize_t first = chunk * chunk_rows, size = 0;
    if (table < 0 || H5Dget_chunk_storage_size(table, &first, &size) < 0 || !size ||
        size > 2 * chunk_rows * row_size)
        return false;
    uint32_t length = (uint32_t)size, skipped_filters = 0;
    HP_APPEND(*packed, &length, sizeof length);
    packed->items = hp_grow(packed->items, &packed->capacity, packed->count + length, 1);
    void *bytes = packed->items + packed->count;
#if H5_VERSION_GE(2, 0, 0)
    herr_t status =
        H5Dread_chunk2(table, H5P_DEFAULT, &first, &skipped_filters, bytes, &(size_t){length});
#else
    herr_t status = H5Dread_chunk(table, H5P_DEFAULT, &first, &skipped_filters, bytes);
#endif
    packed->count += length;
    return status >= 0 && !skipped_filters;
}

bool hp_h5_fetch_block(struct hp_event_tables tables, uint64_t number,
                       const struct hp_block_row *row, struct hp_packed_block *packed)
{
    packed->count = 0;
    bool read = hp_h5_fetch_chunk(tables.events, number, HP_EVENT_CHUNK_ROWS,
                                  sizeof(struct hp_event_row), packed);
    for (uint64_t i = 0; read && i < hp_block_signature_chunks(row); i++)
        read = hp_h5_fetch_chunk(tables.signatures, row->signature_chunk + i,
                                 HP_SIGNATURE_CHUNK_ROWS, sizeof(struct hp_signature), packed);
    return read;
}

bool hp_h5_fetch_gpu_chunk(hid_t table, uint64_t number, struct hp_packed_block *packed)
{
    packed->count = 0;
    return hp_h5_fetch_chunk(table, number, HP_GPU_CHUNK_ROWS, sizeof(struct hp_gpu_row), packed);
}
