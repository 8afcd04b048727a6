#include "merge/run/merged_file.h"

#include "merge/run/output.h"
#include "merge/run/tables.h"

#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define ANALYSIS_ATTRIBUTE "analysis_version"

enum {
    TABLE_CHUNK_BYTES = 256 * 1024,
    WRITE_BEHIND_BYTES = 4 << 20,
};

/* A dataset whose chunks are read as they are stored. */
struct chunked_table {
    struct hp_merged_file *merged;
    hid_t dataset; /* negative if it cannot be opened, which makes every fetch fail */
    size_t chunk_rows, row_size;
};

struct hp_merged_file {
    char *path;
    hid_t file;
    uint64_t file_size;
    size_t unflushed_bytes;
    struct hp_event_tables tables;
    HP_ARRAY(struct chunked_table *) chunked;
    const struct hp_run *run;
    pthread_mutex_t lock; /* around HDF5, while workers fetch blocks */
};

/* See hp_merged_file_substitute. These stay open until the process ends. */
static HP_ARRAY(struct hp_merged_file *) substitutes;

enum open_mode {
    READ,
    UPDATE,
    CREATE
};

/* A thread-safe HDF5 keeps this setting for each thread. */
static void silence_hdf5(void)
{
    H5Eset_auto2(H5E_DEFAULT, NULL, NULL);
}

static hid_t open_hdf5(const char *path, enum open_mode mode)
{
    /* HDF5's own clean-up at exit crashes on a file that could not be flushed. */
    H5dont_atexit();
    hid_t access = hp_schema_access();
    H5Pset_fclose_degree(access, H5F_CLOSE_STRONG);
    hid_t file = mode == CREATE
                     ? H5Fcreate(path, H5F_ACC_TRUNC, H5P_DEFAULT, access)
                     : H5Fopen(path, mode == READ ? H5F_ACC_RDONLY : H5F_ACC_RDWR, access);
    H5Pclose(access);
    return file;
}

/* NULL if `file` is the result of a failure. */
static struct hp_merged_file *wrap(const char *path, hid_t file, uint64_t file_size)
{
    if (file < 0)
        return NULL;
    struct hp_merged_file *merged = hp_alloc(1, sizeof *merged);
    *merged = (struct hp_merged_file){.path = hp_strdup(path),
                                      .file = file,
                                      .file_size = file_size,
                                      .lock = PTHREAD_MUTEX_INITIALIZER};
    return merged;
}

int hp_merged_file_close(struct hp_merged_file *merged)
{
    if (!merged)
        return 0;
    herr_t status = H5Fclose(merged->file);
    for (size_t i = 0; i < merged->chunked.count; i++)
        free(merged->chunked.items[i]);
    free(merged->chunked.items);
    free(merged->path);
    free(merged);
    return status < 0 ? -1 : 0;
}

struct hp_merged_file *hp_merged_file_create(const char *path)
{
    struct hp_merged_file *merged = wrap(path, open_hdf5(path, CREATE), 0);
    if (!merged)
        return NULL;
    merged->tables.events =
        hp_schema_create(merged->file, &hp_event_schema, HP_EVENT_CHUNK_ROWS, 1);
    merged->tables.signatures =
        hp_schema_create(merged->file, &hp_signature_schema, HP_SIGNATURE_CHUNK_ROWS, 1);
    if (merged->tables.events < 0 || merged->tables.signatures < 0 ||
        hp_schema_stamp(merged->file, HP_MERGED_FORMAT, HP_MERGED_VERSION) < 0) {
        hp_merged_file_close(merged);
        return NULL;
    }
    return merged;
}

struct hp_merged_file *hp_merged_file_update(const char *path)
{
    return wrap(path, open_hdf5(path, UPDATE), 0);
}

/* Writes the next of the packed chunks. */
static int write_chunk(hid_t table, hsize_t first_row, const uint8_t **bytes, size_t *size)
{
    size_t chunk_size;
    const void *chunk = hp_block_next_chunk(bytes, size, &chunk_size);
    return chunk && H5Dwrite_chunk(table, H5P_DEFAULT, 0, &first_row, chunk_size, chunk) >= 0 ? 0
                                                                                              : -1;
}

/* The disk works while the merge does, so that little is left for the final sync. */
static void count_written(struct hp_merged_file *merged, size_t size)
{
    merged->unflushed_bytes += size;
    if (merged->unflushed_bytes < WRITE_BEHIND_BYTES)
        return;
    hp_merge_output_write_behind();
    merged->unflushed_bytes = 0;
}

static int set_row_count(hid_t table, hsize_t rows)
{
    return H5Dset_extent(table, &rows) < 0 ? -1 : 0;
}

static int write_block(struct hp_event_tables tables, uint64_t number,
                       const struct hp_block_row *row, const struct hp_packed_block *packed)
{
    const uint8_t *bytes = packed->items;
    size_t size = packed->count;
    int status = write_chunk(tables.events, number * HP_EVENT_CHUNK_ROWS, &bytes, &size);
    for (uint64_t i = 0; status == 0 && i < hp_block_signature_chunks(row); i++)
        status = write_chunk(tables.signatures,
                             (row->signature_chunk + i) * HP_SIGNATURE_CHUNK_ROWS, &bytes, &size);
    return status;
}

int hp_merged_file_add_events(struct hp_merged_file *merged, const struct hp_run *run,
                              struct hp_block_source source)
{
    silence_hdf5();
    uint64_t signature_chunks = 0;
    for (size_t i = 0; i < run->blocks.count; i++)
        signature_chunks += hp_block_signature_chunks(&run->blocks.items[i]);
    if (signature_chunks > UINT32_MAX) {
        errno = EFBIG;
        return -1;
    }
    int status = set_row_count(merged->tables.events, run->blocks.count * HP_EVENT_CHUNK_ROWS);
    if (status == 0)
        status =
            set_row_count(merged->tables.signatures, signature_chunks * HP_SIGNATURE_CHUNK_ROWS);
    struct hp_packed_block packed = {0};
    for (size_t i = 0; status == 0 && i < run->blocks.count; i++) {
        status = source.fetch(source.context, i, &packed)
                     ? write_block(merged->tables, i, &run->blocks.items[i], &packed)
                     : -1;
        count_written(merged, packed.count);
    }
    free(packed.items);
    return status;
}

/* A migration replaces what the file has. */
static int remove_dataset(hid_t file, const struct hp_schema *schema)
{
    bool exists = H5Lexists(file, schema->name, H5P_DEFAULT) > 0;
    return exists && H5Ldelete(file, schema->name, H5P_DEFAULT) < 0 ? -1 : 0;
}

int hp_merged_file_add_table(struct hp_merged_file *merged, const struct hp_schema *schema,
                             size_t chunk_rows, struct hp_block_source source, size_t chunk_count)
{
    silence_hdf5();
    if (remove_dataset(merged->file, schema) < 0)
        return -1;
    hid_t table = hp_schema_create(merged->file, schema, chunk_rows, 1);
    struct hp_packed_block packed = {0};
    int status = table < 0 ? -1 : set_row_count(table, chunk_count * chunk_rows);
    for (uint64_t i = 0; status == 0 && i < chunk_count; i++) {
        status = source.fetch(source.context, i, &packed) ? 0 : -1;
        const uint8_t *bytes = packed.items;
        size_t size = packed.count;
        if (status == 0)
            status = write_chunk(table, i * chunk_rows, &bytes, &size);
        count_written(merged, packed.count);
    }
    free(packed.items);
    return H5Dclose(table) < 0 ? -1 : status;
}

/* Tables are chunked for the sake of a checksum: a damaged number must not pass for a result. */
static int write_table(hid_t file, const struct hp_schema *schema, struct hp_rows rows)
{
    if (remove_dataset(file, schema) < 0)
        return -1;
    hid_t type = hp_schema_type(schema), creation = H5Pcreate(H5P_DATASET_CREATE);
    hid_t space = H5Screate_simple(1, &(hsize_t){rows.count}, NULL);
    H5Pset_obj_track_times(creation, 0);
    if (rows.count) {
        H5Pset_chunk(creation, 1,
                     &(hsize_t){HP_MIN(rows.count, TABLE_CHUNK_BYTES / schema->row_size)});
        H5Pset_fletcher32(creation);
    }
    hid_t table = H5Dcreate2(file, schema->name, type, space, H5P_DEFAULT, creation, H5P_DEFAULT);
    bool written = table >= 0 && hp_schema_write(table, 0, rows.count, rows.items) >= 0;
    written = H5Dclose(table) >= 0 && written;
    H5Sclose(space);
    H5Pclose(creation);
    H5Tclose(type);
    return written ? 0 : -1;
}

int hp_merged_file_write(struct hp_merged_file *merged, const struct hp_run *run)
{
    for (size_t i = 0; i < hp_run_table_count; i++) {
        struct hp_run_table table = hp_run_table_at(i);
        if (write_table(merged->file, &table.schema, hp_run_get_rows(run, &table)) < 0)
            return -1;
    }
    if (!hp_h5_write_number(merged->file, ANALYSIS_ATTRIBUTE, HP_ANALYSIS_VERSION))
        return -1;
    return H5Fflush(merged->file, H5F_SCOPE_LOCAL) < 0 ? -1 : 0;
}

int hp_merged_file_write_table(struct hp_merged_file *merged, const struct hp_run *run,
                               size_t offset)
{
    size_t number = 0;
    while (hp_run_table_at(number).offset != offset)
        number++;
    struct hp_run_table table = hp_run_table_at(number);
    return write_table(merged->file, &table.schema, hp_run_get_rows(run, &table));
}

struct hp_merged_file *hp_merged_file_open(const char *path, bool *newer, struct hp_error *err)
{
    for (size_t i = 0; i < substitutes.count; i++) {
        const struct hp_merged_file *copy = substitutes.items[i];
        if (strcmp(copy->path, path) == 0)
            return wrap(path, H5Freopen(copy->file), copy->file_size);
    }
    struct stat status;
    if (stat(path, &status) < 0 || access(path, R_OK) < 0) {
        hp_fail(err, "cannot read %s: %s", path, strerror(errno));
        return NULL;
    }
    hid_t file = S_ISREG(status.st_mode) ? open_hdf5(path, READ) : H5I_INVALID_HID;
    struct hp_merged_file *merged = wrap(path, file, (uint64_t)status.st_size);
    uint32_t version = 0;
    enum hp_format_match match =
        merged ? hp_h5_check_format(merged->file, HP_MERGED_FORMAT, HP_MERGED_VERSION, &version)
               : HP_FORMAT_FOREIGN;
    if (newer)
        *newer = match == HP_FORMAT_NEWER;
    if (match == HP_FORMAT_KNOWN)
        return merged;
    if (match == HP_FORMAT_NEWER)
        hp_fail(err, "%s has format version %u, newer than this hprof's %d; use a newer hprof",
                path, version, HP_MERGED_VERSION);
    else
        hp_fail(err, "%s is damaged or is not a merged run; name a run's folder or its %s", path,
                HP_MERGED_NAME);
    hp_merged_file_close(merged);
    return NULL;
}

uint32_t hp_merged_file_analysis_version(const struct hp_merged_file *merged)
{
    uint32_t version;
    return hp_h5_read_number(merged->file, ANALYSIS_ATTRIBUTE, &version) ? version : 0;
}

int hp_merged_file_require_current(const struct hp_merged_file *merged, struct hp_error *err)
{
    if (hp_merged_file_analysis_version(merged) >= HP_ANALYSIS_VERSION)
        return 0;
    return hp_fail(err,
                   "%s is from an earlier hprof, and must be migrated for this; run the command "
                   "again with room for a copy in TMPDIR, or merge the rank files with hprof-merge",
                   merged->path);
}

int hp_merged_file_substitute(const char *path, const char *copy_path, struct hp_error *err)
{
    struct hp_merged_file *copy = hp_merged_file_open(copy_path, NULL, err);
    if (!copy)
        return -1;
    free(copy->path);
    copy->path = hp_strdup(path);
    *HP_PUSH(substitutes) = copy;
    return 0;
}

static bool read_table(const struct hp_merged_file *merged, const struct hp_run_table *table,
                       struct hp_run *run)
{
    uint64_t count;
    hid_t dataset = hp_h5_open_table(merged->file, &table->schema, &count);
    if (dataset < 0)
        return table->is_optional && H5Lexists(merged->file, table->schema.name, H5P_DEFAULT) == 0;
    bool read = count <= merged->file_size / table->schema.row_size;
    if (read) {
        struct hp_rows rows = {hp_alloc(count, table->schema.row_size), count, count};
        hp_run_set_rows(run, table, rows);
        read = hp_h5_read_rows(dataset, &table->schema, 0, count, rows.items) >= 0;
    }
    H5Dclose(dataset);
    return read;
}

static bool is_in_part(const struct hp_run_table *table, enum hp_merged_file_part part)
{
    if (part == HP_READ_SUMMARY)
        return table->offset == offsetof(struct hp_run, strings) ||
               table->offset == offsetof(struct hp_run, summary);
    if (part == HP_READ_FOR_EVENTS)
        return !table->for_views;
    return part != HP_READ_PROFILE || !table->for_events;
}

/* 0 if the dataset is missing or damaged. */
static size_t rows_per_chunk(hid_t dataset)
{
    hsize_t rows = 0;
    hid_t creation = H5Dget_create_plist(dataset);
    bool is_known = H5Pget_chunk(creation, 1, &rows) == 1 && rows <= HP_MAX_CHUNK_ROWS;
    H5Pclose(creation);
    return is_known ? rows : 0;
}

/* For the tables since analysis version 2 that have a row for each row or chunk of another. */
static const char *find_missing_rows(const struct hp_merged_file *merged, const struct hp_run *run,
                                     uint32_t version)
{
    if (run->coverage.count != run->ranks.count)
        return "coverage";
    if (run->thread_extents.count != run->threads.count)
        return "thread_extents";
    if (run->classifier_states.count != run->blocks.count)
        return "classifier_states";
    if (version >= 3 && run->poll_evidence.count != run->blocks.count)
        return "poll_evidence";
    for (size_t id = 0; id < HP_INDEXED_TABLES; id++) {
        uint64_t rows = 0;
        hid_t dataset = hp_h5_open_table(merged->file, &hp_indexed_schemas[id], &rows);
        bool is_covered = dataset >= 0 && rows == run->chunks[id].count * rows_per_chunk(dataset);
        H5Dclose(dataset);
        if (!is_covered)
            return hp_indexed_schemas[id].name;
    }
    return NULL;
}

int hp_merged_file_read(struct hp_merged_file *merged, enum hp_merged_file_part part,
                        struct hp_run *run, struct hp_error *err)
{
    *run = (struct hp_run){0};
    if ((part == HP_READ_FOR_EVENTS || part == HP_READ_EVERYTHING) &&
        hp_merged_file_require_current(merged, err) < 0)
        return -1;
    const char *damaged = NULL;
    uint32_t version = hp_merged_file_analysis_version(merged);
    for (size_t i = 0; i < hp_run_table_count && !damaged; i++) {
        struct hp_run_table table = hp_run_table_at(i);
        if (is_in_part(&table, part) && table.since_version <= version &&
            !read_table(merged, &table, run))
            damaged = table.schema.name;
    }
    if (!damaged && part == HP_READ_SUMMARY)
        damaged = hp_run_summary_is_valid(run) ? NULL : "summary";
    else if (!damaged)
        damaged = hp_run_find_damage(run, part != HP_READ_PROFILE);
    if (!damaged && part >= HP_READ_FOR_EVENTS && version >= 2)
        damaged = find_missing_rows(merged, run, version);
    if (damaged)
        return hp_fail(err, "%s is damaged in its table %s; merge the run again with hprof-merge",
                       merged->path, damaged);
    return 0;
}

static bool fetch_block(void *context, uint64_t block, struct hp_packed_block *packed)
{
    struct hp_merged_file *merged = context;
    pthread_mutex_lock(&merged->lock);
    silence_hdf5();
    bool read = hp_h5_fetch_block(merged->tables, block, &merged->run->blocks.items[block], packed);
    pthread_mutex_unlock(&merged->lock);
    return read;
}

struct hp_block_source hp_merged_file_blocks(struct hp_merged_file *merged,
                                             const struct hp_run *run)
{
    merged->run = run;
    merged->tables = hp_h5_open_events(merged->file);
    return (struct hp_block_source){.fetch = fetch_block, .context = merged};
}

static bool fetch_chunk(void *context, uint64_t number, struct hp_packed_block *packed)
{
    const struct chunked_table *table = context;
    pthread_mutex_lock(&table->merged->lock);
    silence_hdf5();
    packed->count = 0;
    bool read =
        hp_h5_fetch_chunk(table->dataset, number, table->chunk_rows, table->row_size, packed);
    pthread_mutex_unlock(&table->merged->lock);
    return read;
}

struct hp_block_source hp_merged_file_chunks(struct hp_merged_file *merged,
                                             const struct hp_schema *schema, size_t *chunk_rows)
{
    struct chunked_table *table = hp_alloc(1, sizeof *table);
    *table =
        (struct chunked_table){.merged = merged,
                               .dataset = hp_h5_open_table(merged->file, schema, &(uint64_t){0}),
                               .row_size = schema->row_size};
    table->chunk_rows = rows_per_chunk(table->dataset);
    if (chunk_rows)
        *chunk_rows = table->chunk_rows;
    *HP_PUSH(merged->chunked) = table;
    return (struct hp_block_source){.fetch = fetch_chunk, .context = table};
}
