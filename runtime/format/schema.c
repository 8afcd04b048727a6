#include "runtime/format/schema.h"

#include <stdlib.h>
#include <string.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "rows are stored as they lie in memory");
_Static_assert(sizeof(struct hp_signature) == 40 && sizeof(struct hp_event_row) == 10 &&
                   sizeof(struct hp_total_row) == 64 && sizeof(struct hp_state_row) == 168 &&
                   sizeof(struct hp_gpu_row) == 112 && sizeof(struct hp_check_row) == 48,
               "rows have no padding");

const struct hp_schema hp_rank_tables[HP_TABLE_COUNT] = {
    [HP_TABLE_STRINGS] = {.name = "strings", .row_size = 1},
    [HP_TABLE_METADATA] = HP_SCHEMA("facts", hp_metadata_row),
    [HP_TABLE_PROCESSES] = HP_SCHEMA("processes", hp_process_row),
    [HP_TABLE_THREADS] = HP_SCHEMA("threads", hp_thread_row),
    [HP_TABLE_MODULES] = HP_SCHEMA("modules", hp_module_row),
    [HP_TABLE_PATHS] = HP_SCHEMA("paths", hp_path_row),
    [HP_TABLE_OBJECTS] = HP_SCHEMA("objects", hp_object_row),
    [HP_TABLE_MEMBERS] = HP_SCHEMA("members", hp_member_row),
    [HP_TABLE_BLOCKS] = HP_SCHEMA("blocks", hp_block_row),
    [HP_TABLE_CLOCKS] = HP_SCHEMA("clocks", hp_clock_row),
    [HP_TABLE_SYNCS] = HP_SCHEMA("syncs", hp_sync_row),
};

const struct hp_schema hp_event_schema = HP_SCHEMA("events", hp_event_row);
const struct hp_schema hp_signature_schema = HP_SCHEMA("signatures", hp_signature);
const struct hp_schema hp_device_schema = HP_SCHEMA("devices", hp_device_row);
const struct hp_schema hp_gpu_schema = HP_SCHEMA("gpu_events", hp_gpu_row);
const struct hp_schema hp_state_schema = HP_SCHEMA("state", hp_state_row);
const struct hp_schema hp_check_schema = HP_SCHEMA("checks", hp_check_row);

const struct hp_schema hp_open_call_schemas[2] = {
    HP_SCHEMA("open_calls_0", hp_open_call_row),
    HP_SCHEMA("open_calls_1", hp_open_call_row),
};

const struct hp_schema hp_total_schemas[2] = {
    HP_SCHEMA("totals_0", hp_total_row),
    HP_SCHEMA("totals_1", hp_total_row),
};

static size_t add_columns(const struct hp_field *fields, size_t offset, struct hp_field *columns,
                          size_t count)
{
    for (const struct hp_field *field = fields; field && field->name; field++) {
        if (field->members) {
            count = add_columns(field->members, offset + field->offset, columns, count);
        } else if (field->rule != HP_RULE_PADDING) {
            if (count == HP_MAX_COLUMNS || field->type == HP_STRUCT)
                abort(); /* a mistake in the row's declaration */
            columns[count] = *field;
            if (field->column)
                columns[count].name = field->column;
            columns[count++].offset += offset;
        }
    }
    return count;
}

size_t hp_schema_columns(const struct hp_schema *schema, struct hp_field columns[HP_MAX_COLUMNS])
{
    return add_columns(schema->fields, 0, columns, 0);
}

static hid_t field_type(const struct hp_field *field)
{
    const hid_t types[] = {
        [HP_U8] = H5T_STD_U8LE,    [HP_U16] = H5T_STD_U16LE, [HP_U32] = H5T_STD_U32LE,
        [HP_U64] = H5T_STD_U64LE,  [HP_I32] = H5T_STD_I32LE, [HP_I64] = H5T_STD_I64LE,
        [HP_F64] = H5T_IEEE_F64LE,
    };
    hid_t element = types[field->type];
    hsize_t count = field->size / H5Tget_size(element);
    return count > 1 ? H5Tarray_create2(element, 1, &count) : H5Tcopy(element);
}

hid_t hp_schema_type(const struct hp_schema *schema)
{
    if (!schema->fields)
        return H5Tcopy(H5T_STD_U8LE);
    hid_t row = H5Tcreate(H5T_COMPOUND, schema->row_size);
    struct hp_field columns[HP_MAX_COLUMNS];
    size_t count = hp_schema_columns(schema, columns);
    for (size_t i = 0; i < count; i++) {
        hid_t type = field_type(&columns[i]);
        H5Tinsert(row, columns[i].name, columns[i].offset, type);
        H5Tclose(type);
    }
    return row;
}

hid_t hp_schema_create(hid_t parent, const struct hp_schema *schema, size_t chunk_rows,
                       int compressed)
{
    hid_t type = hp_schema_type(schema);
    hid_t space = H5Screate_simple(1, &(hsize_t){0}, &(hsize_t){H5S_UNLIMITED});
    hid_t creation = H5Pcreate(H5P_DATASET_CREATE);
    H5Pset_chunk(creation, 1, &(hsize_t){chunk_rows});
    H5Pset_obj_track_times(creation, 0);
    if (compressed) {
        H5Pset_shuffle(creation);
        H5Pset_deflate(creation, 1);
    }
    hid_t table = H5Dcreate2(parent, schema->name, type, space, H5P_DEFAULT, creation, H5P_DEFAULT);
    H5Pclose(creation);
    H5Sclose(space);
    H5Tclose(type);
    return table;
}

int hp_schema_write(hid_t dataset, uint64_t first, uint64_t count, const void *rows)
{
    if (!count)
        return 0;
    hid_t space = H5Dget_space(dataset);
    if ((uint64_t)H5Sget_simple_extent_npoints(space) < first + count) {
        H5Sclose(space);
        if (H5Dset_extent(dataset, &(hsize_t){first + count}) < 0)
            return -1;
        space = H5Dget_space(dataset);
    }
    hid_t type = H5Dget_type(dataset), memory = H5Screate_simple(1, &(hsize_t){count}, NULL);
    H5Sselect_hyperslab(space, H5S_SELECT_SET, &(hsize_t){first}, NULL, &(hsize_t){count}, NULL);
    herr_t status = H5Dwrite(dataset, type, memory, space, H5P_DEFAULT, rows);
    H5Sclose(memory);
    H5Tclose(type);
    H5Sclose(space);
    return status;
}

static int write_attribute(hid_t file, const char *name, hid_t type, const void *value)
{
    hid_t space = H5Screate(H5S_SCALAR);
    hid_t attribute = H5Acreate2(file, name, type, space, H5P_DEFAULT, H5P_DEFAULT);
    herr_t status = H5Awrite(attribute, type, value);
    H5Aclose(attribute);
    H5Sclose(space);
    return status;
}

int hp_schema_stamp(hid_t file, const char *format, uint32_t version)
{
    hid_t text = H5Tcopy(H5T_C_S1);
    H5Tset_size(text, strlen(format) + 1);
    int status = write_attribute(file, "format", text, format);
    H5Tclose(text);
    return status < 0 ? status : write_attribute(file, "version", H5T_STD_U32LE, &version);
}

hid_t hp_schema_access(void)
{
    /* The variable outranks the property, and is all that HDF5 before 1.10.7 has. */
    setenv("HDF5_USE_FILE_LOCKING", "FALSE", 1);
    H5Eset_auto2(H5E_DEFAULT, NULL, NULL);
    hid_t access = H5Pcreate(H5P_FILE_ACCESS);
#if H5_VERSION_GE(1, 12, 1) || (H5_VERSION_GE(1, 10, 7) && H5_VERS_MINOR == 10)
    H5Pset_file_locking(access, 0, 1);
#endif
    /* 1.10 is the first format with SWMR, and newer libraries must not go beyond it. */
    H5Pset_libver_bounds(access, H5F_LIBVER_V110, H5F_LIBVER_V110);
    return access;
}
