#include "runtime/format/schema.h"

#include <stdlib.h>
#include <string.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "rows are stored as they lie in memory");
_Static_assert(sizeof(struct hp_signature) == 40 && sizeof(struct hp_event_row) == 10 &&
                   sizeof(struct hp_total_row) == 64 && sizeof(struct hp_state_row) == 168 &&
                   sizeof(struct hp_gpu_row) == 112 && sizeof(struct hp_check_row) == 48,
               "rows have no padding");

static const struct hp_field entry[] = {
    HP_FIELD(hp_fact_row, key, HP_U32),
    HP_FIELD(hp_fact_row, value, HP_U32),
    {0},
};

static const struct hp_field process[] = {
    HP_FIELD(hp_process_row, pid, HP_I32),
    HP_FIELD(hp_process_row, program, HP_U32),
    {0},
};

static const struct hp_field thread[] = {
    HP_FIELD(hp_thread_row, begin, HP_U64),
    HP_FIELD(hp_thread_row, process, HP_U32),
    HP_FIELD(hp_thread_row, tid, HP_I32),
    {0},
};

static const struct hp_field module[] = {
    HP_FIELD(hp_module_row, path, HP_U32),
    HP_FIELD(hp_module_row, build_id, HP_U32),
    HP_FIELD(hp_module_row, size, HP_U64),
    HP_FIELD(hp_module_row, modified_ns, HP_I64),
    {0},
};

static const struct hp_field path[] = {
    HP_FIELD(hp_path_row, address, HP_U64),
    HP_FIELD(hp_path_row, parent, HP_U32),
    HP_FIELD(hp_path_row, module, HP_U32),
    HP_FIELD(hp_path_row, kind, HP_U32),
    {0},
};

static const struct hp_field object[] = {
    HP_FIELD(hp_object_row, id, HP_U64),          HP_FIELD(hp_object_row, number, HP_U32),
    HP_FIELD(hp_object_row, kind, HP_U32),        HP_FIELD(hp_object_row, name, HP_U32),
    HP_FIELD(hp_object_row, creator, HP_U32),     HP_FIELD(hp_object_row, size, HP_U32),
    HP_FIELD(hp_object_row, remote_size, HP_U32), HP_FIELD(hp_object_row, first_member, HP_U32),
    HP_FIELD(hp_object_row, member_rows, HP_U32), {0},
};

const struct hp_field hp_member_fields[] = {
    HP_FIELD(hp_member_row, first, HP_I32),
    HP_FIELD(hp_member_row, stride, HP_I32),
    HP_FIELD(hp_member_row, count, HP_I32),
    {0},
};

const struct hp_field hp_block_fields[] = {
    HP_FIELD(hp_block_row, begin, HP_U64),
    HP_FIELD(hp_block_row, end, HP_U64),
    HP_FIELD(hp_block_row, thread, HP_U32),
    HP_FIELD(hp_block_row, event_count, HP_U32),
    HP_FIELD(hp_block_row, signature_chunk, HP_U32),
    HP_FIELD(hp_block_row, signature_count, HP_U32),
    {0},
};

static const struct hp_field clock_reading[] = {
    HP_FIELD(hp_clock_row, ticks, HP_U64),
    HP_FIELD(hp_clock_row, monotonic_ns, HP_I64),
    HP_FIELD(hp_clock_row, wall_ns, HP_I64),
    {0},
};

static const struct hp_field clock_sync[] = {
    HP_FIELD(hp_sync_row, sent_ns, HP_I64),     HP_FIELD(hp_sync_row, peer_ns, HP_I64),
    HP_FIELD(hp_sync_row, received_ns, HP_I64), HP_FIELD(hp_sync_row, peer, HP_I32),
    HP_FIELD(hp_sync_row, exchange, HP_U32),    {0},
};

static const struct hp_field event[] = {
    HP_FIELD(hp_event_row, signature, HP_U16),
    HP_FIELD(hp_event_row, gap, HP_U32),
    HP_FIELD(hp_event_row, length, HP_U32),
    {0},
};

static const struct hp_field signature[] = {
    HP_FIELD(hp_signature, sent, HP_U64),
    HP_FIELD(hp_signature, received, HP_U64),
    HP_FIELD(hp_signature, path, HP_U32),
    HP_FIELD(hp_signature, object, HP_U32),
    HP_FIELD(hp_signature, peer, HP_I32),
    HP_FIELD(hp_signature, tag, HP_I32),
    HP_FIELD(hp_signature, request, HP_U32),
    HP_FIELD(hp_signature, kind, HP_U8),
    HP_FIELD(hp_signature, op, HP_U8),
    HP_FIELD(hp_signature, flags, HP_U16),
    {0},
};

static const struct hp_field open_call[] = {
    HP_FIELD(hp_open_call_row, begin, HP_U64),
    HP_FIELD(hp_open_call_row, thread, HP_U32),
    HP_FIELD(hp_open_call_row, path, HP_U32),
    HP_FIELD(hp_open_call_row, object, HP_U32),
    HP_FIELD(hp_open_call_row, peer, HP_I32),
    HP_FIELD(hp_open_call_row, tag, HP_I32),
    {0},
};

const struct hp_field hp_total_fields[] = {
    HP_FIELD_AS("sent", hp_total_row, signature.sent, HP_U64),
    HP_FIELD_AS("received", hp_total_row, signature.received, HP_U64),
    HP_FIELD_AS("path", hp_total_row, signature.path, HP_U32),
    HP_FIELD_AS("object", hp_total_row, signature.object, HP_U32),
    HP_FIELD_AS("peer", hp_total_row, signature.peer, HP_I32),
    HP_FIELD_AS("tag", hp_total_row, signature.tag, HP_I32),
    HP_FIELD_AS("request", hp_total_row, signature.request, HP_U32),
    HP_FIELD_AS("kind", hp_total_row, signature.kind, HP_U8),
    HP_FIELD_AS("op", hp_total_row, signature.op, HP_U8),
    HP_FIELD_AS("flags", hp_total_row, signature.flags, HP_U16),
    HP_FIELD(hp_total_row, count, HP_U64),
    HP_FIELD(hp_total_row, length, HP_U64),
    HP_FIELD(hp_total_row, thread, HP_U32),
    HP_FIELD(hp_total_row, process, HP_U32),
    {0},
};

static const struct hp_field state[] = {
    HP_FIELD(hp_state_row, sequence, HP_U64),
    HP_FIELD(hp_state_row, ticks, HP_U64),
    HP_FIELD(hp_state_row, events_lost, HP_U64),
    HP_FIELD(hp_state_row, profile_since, HP_U64),
    HP_FIELD(hp_state_row, rows, HP_U64),
    HP_FIELD(hp_state_row, rank, HP_I32),
    HP_FIELD(hp_state_row, size, HP_I32),
    HP_FIELD(hp_state_row, rank_process, HP_U32),
    HP_FIELD(hp_state_row, mpi_phase, HP_U32),
    HP_FIELD(hp_state_row, ending, HP_U32),
    HP_FIELD(hp_state_row, code, HP_I32),
    HP_FIELD(hp_state_row, closed, HP_U32),
    HP_FIELD(hp_state_row, open_call_count, HP_U32),
    HP_FIELD(hp_state_row, total_count, HP_U32),
    HP_FIELD(hp_state_row, open_calls_crc, HP_U32),
    HP_FIELD(hp_state_row, totals_crc, HP_U32),
    HP_FIELD(hp_state_row, crc, HP_U32),
    {0},
};

static const struct hp_field check[] = {
    HP_FIELD(hp_check_row, sequence, HP_U64),
    HP_FIELD(hp_check_row, rows, HP_U64),
    HP_FIELD(hp_check_row, recent_rows, HP_U32),
    HP_FIELD(hp_check_row, rows_crc, HP_U32),
    HP_FIELD(hp_check_row, table, HP_U8),
    HP_FIELD(hp_check_row, crc, HP_U32),
    {0},
};

static const struct hp_field device[] = {
    HP_FIELD(hp_device_row, memory_bytes, HP_U64),
    HP_FIELD(hp_device_row, number, HP_U32),
    HP_FIELD(hp_device_row, name, HP_U32),
    HP_FIELD(hp_device_row, uuid, HP_U32),
    HP_FIELD(hp_device_row, multiprocessors, HP_U32),
    HP_FIELD(hp_device_row, capability_major, HP_U32),
    HP_FIELD(hp_device_row, capability_minor, HP_U32),
    {0},
};

static const struct hp_field gpu_event[] = {
    HP_FIELD(hp_gpu_row, begin, HP_U64),
    HP_FIELD(hp_gpu_row, end, HP_U64),
    HP_FIELD(hp_gpu_row, launched, HP_U64),
    HP_FIELD(hp_gpu_row, bytes, HP_U64),
    HP_FIELD(hp_gpu_row, address, HP_U64),
    HP_FIELD(hp_gpu_row, path, HP_U32),
    HP_FIELD(hp_gpu_row, region, HP_U32),
    HP_FIELD(hp_gpu_row, device, HP_U32),
    HP_FIELD(hp_gpu_row, context, HP_U32),
    HP_FIELD(hp_gpu_row, stream, HP_U32),
    HP_FIELD(hp_gpu_row, graph, HP_U32),
    HP_FIELD(hp_gpu_row, grid, HP_U32),
    HP_FIELD(hp_gpu_row, block, HP_U32),
    HP_FIELD(hp_gpu_row, static_shared_bytes, HP_U32),
    HP_FIELD(hp_gpu_row, dynamic_shared_bytes, HP_U32),
    HP_FIELD(hp_gpu_row, local_bytes_per_thread, HP_U32),
    HP_FIELD(hp_gpu_row, registers, HP_U16),
    HP_FIELD(hp_gpu_row, flags, HP_U16),
    HP_FIELD(hp_gpu_row, kind, HP_U32),
    HP_FIELD(hp_gpu_row, direction, HP_U32),
    {0},
};

const struct hp_schema hp_rank_tables[HP_TABLE_COUNT] = {
    [HP_TABLE_STRINGS] = {"strings", 1, NULL},
    [HP_TABLE_FACTS] = {"facts", sizeof(struct hp_fact_row), entry},
    [HP_TABLE_PROCESSES] = {"processes", sizeof(struct hp_process_row), process},
    [HP_TABLE_THREADS] = {"threads", sizeof(struct hp_thread_row), thread},
    [HP_TABLE_MODULES] = {"modules", sizeof(struct hp_module_row), module},
    [HP_TABLE_PATHS] = {"paths", sizeof(struct hp_path_row), path},
    [HP_TABLE_OBJECTS] = {"objects", sizeof(struct hp_object_row), object},
    [HP_TABLE_MEMBERS] = {"members", sizeof(struct hp_member_row), hp_member_fields},
    [HP_TABLE_BLOCKS] = {"blocks", sizeof(struct hp_block_row), hp_block_fields},
    [HP_TABLE_CLOCKS] = {"clocks", sizeof(struct hp_clock_row), clock_reading},
    [HP_TABLE_SYNCS] = {"syncs", sizeof(struct hp_sync_row), clock_sync},
};

const struct hp_schema hp_event_schema = {"events", sizeof(struct hp_event_row), event};
const struct hp_schema hp_signature_schema = {"signatures", sizeof(struct hp_signature), signature};
const struct hp_schema hp_device_schema = {"devices", sizeof(struct hp_device_row), device};
const struct hp_schema hp_gpu_schema = {"gpu_events", sizeof(struct hp_gpu_row), gpu_event};
const struct hp_schema hp_state_schema = {"state", sizeof(struct hp_state_row), state};
const struct hp_schema hp_check_schema = {"checks", sizeof(struct hp_check_row), check};

const struct hp_schema hp_open_call_schemas[2] = {
    {"open_calls_0", sizeof(struct hp_open_call_row), open_call},
    {"open_calls_1", sizeof(struct hp_open_call_row), open_call},
};

const struct hp_schema hp_total_schemas[2] = {
    {"totals_0", sizeof(struct hp_total_row), hp_total_fields},
    {"totals_1", sizeof(struct hp_total_row), hp_total_fields},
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
