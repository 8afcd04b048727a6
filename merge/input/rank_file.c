#include "merge/input/rank_file.h"

#include "runtime/base/clock.h"
#include "runtime/format/collector_table.h"

#include <errno.h>
#include <fcntl.h>
#include <libdeflate.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* HDF5 doubles its pause, from a nanosecond, each time metadata fails its checksum. This gives a
 * live writer 8 ms; with the default of 100 a damaged file would never be given up. */
enum {
    READ_ATTEMPTS = 23
};

enum {
    MAX_CHECKS = 1024,
    /* In HDF5's superblock: flags that are set until a writer closes the file. */
    CONSISTENCY_FLAGS_OFFSET = 11,
    RECENT_SECONDS = 20, /* allows for the server's clock */
};

static hid_t open_hdf5(const char *path)
{
    hid_t access = hp_schema_access();
    H5Pset_fclose_degree(access, H5F_CLOSE_STRONG);
    H5Pset_metadata_read_attempts(access, READ_ATTEMPTS);
    /* The property with which h5clear opens a file that is shorter than it claims to be. */
    if (H5Pexist(access, "skip_eof_check") > 0)
        H5Pset(access, "skip_eof_check", &(hbool_t){true});
    hid_t file = H5Fopen(path, H5F_ACC_RDONLY | H5F_ACC_SWMR_READ, access);
    if (file < 0)
        file = H5Fopen(path, H5F_ACC_RDONLY, access);
    H5Pclose(access);
    return file;
}

/* How many of the first `count` rows lie in chunks that the file still holds. HDF5 reads zeros
 * beyond the end of a file. Asking for addresses is slow, so this is for cut files only. */
static uint64_t rows_before_cut(const struct hp_rank_file *file, hid_t table, size_t row_size,
                                uint64_t count)
{
    hsize_t chunk_rows = 0, first = 0;
    hid_t creation = H5Dget_create_plist(table);
    H5Pget_chunk(creation, 1, &chunk_rows);
    H5Pclose(creation);
    for (; chunk_rows && first < count; first += chunk_rows) {
        unsigned filters;
        haddr_t address = HADDR_UNDEF;
        hsize_t size = 0;
        if (H5Dget_chunk_info_by_coord(table, &first, &filters, &address, &size) < 0 ||
            address >= file->size)
            break;
        if (size > file->size - address) {
            first += (file->size - address) / row_size;
            break;
        }
    }
    return HP_MIN(first, count);
}

static bool is_cut(const struct hp_rank_file *file)
{
    haddr_t end = 0;
    return H5Fget_eoa(file->file, &end) >= 0 && end > file->size;
}

/* Reads as many of the first *count rows as it can, and leaves their number in *count. A zeroed
 * row follows them, which ends the last string. */
static void *read_table(const struct hp_rank_file *file, const struct hp_schema *schema,
                        uint64_t *count)
{
    uint64_t stored = 0;
    hid_t table = *count ? hp_h5_open_table(file->file, schema, &stored) : H5I_INVALID_HID;
    *count = HP_MIN(*count, HP_MIN(stored, file->size / schema->row_size));
    if (*count && is_cut(file))
        *count = rows_before_cut(file, table, schema->row_size, *count);
    char *rows = hp_alloc(*count + 1, schema->row_size);
    while (hp_h5_read_rows(table, schema, 0, *count, rows) < 0)
        *count /= 2;
    memset(rows + *count * schema->row_size, 0, schema->row_size);
    if (table >= 0)
        H5Dclose(table);
    return rows;
}

/* Reads a table that its state has a checksum for: all of it, or nothing. */
static void *read_checked_table(struct hp_rank_file *file, const struct hp_schema *schema,
                                uint32_t *count, uint32_t crc)
{
    uint64_t found = *count;
    void *rows = read_table(file, schema, &found);
    if (found != *count || (found && libdeflate_crc32(0, rows, found * schema->row_size) != crc)) {
        *count = 0;
        file->damaged = true;
    }
    return rows;
}

static void free_tables(struct hp_rank_file *file)
{
    for (int i = 0; i < HP_TABLE_COUNT; i++)
        free(file->tables[i]);
    free(file->open_calls);
    free(file->totals);
    for (size_t id = 0; id < HP_COLLECTOR_TABLE_COUNT; id++)
        free(file->collector_extents[id].recent);
}

/* The rows of `checks`, for both states. */
struct checks {
    struct hp_check_row *rows;
    uint64_t count;
};

/* NULL if the file has no such table, and is from before `checks`, or from before that table. */
static const struct hp_check_row *find_check(struct hp_rank_file *file, struct checks checks,
                                             const char *table)
{
    for (const struct hp_check_row *row = checks.rows; row < checks.rows + checks.count; row++)
        if (row->sequence == file->state.sequence &&
            strncmp(row->table, table, sizeof row->table) == 0 &&
            row->crc == libdeflate_crc32(0, row, offsetof(struct hp_check_row, crc)))
            return row;
    file->damaged |= H5Lexists(file->file, hp_check_schema.name, H5P_DEFAULT) != 0 &&
                     H5Lexists(file->file, table, H5P_DEFAULT) != 0;
    return NULL;
}

static void read_extents(struct hp_rank_file *file, struct checks checks, size_t copy)
{
    const struct hp_check_row *check = find_check(file, checks, hp_gpu_schema.name);
    file->gpu_extent.rows = check ? check->rows : HP_ROWS_UNCOUNTED;
    for (size_t id = 0; id < HP_COLLECTOR_TABLE_COUNT; id++) {
        struct hp_table_extent *extent = &file->collector_extents[id];
        check = find_check(file, checks, hp_collector_tables[id]->schema.name);
        *extent = (struct hp_table_extent){.rows = check ? check->rows : HP_ROWS_UNCOUNTED};
        if (!check || !check->recent_rows)
            continue;
        char name[HP_DATASET_NAME_BYTES];
        struct hp_schema schema =
            hp_collector_table_recent_schema(hp_collector_tables[id], copy, name);
        extent->recent_count = check->recent_rows;
        extent->recent = read_checked_table(file, &schema, &extent->recent_count, check->rows_crc);
    }
    if ((check = find_check(file, checks, hp_device_schema.name))) {
        uint32_t count = (uint32_t)check->rows;
        free(read_checked_table(file, &hp_device_schema, &count, check->rows_crc));
    }
}

/* First come the tables that a live writer is going to overwrite. */
static void read_tables(struct hp_rank_file *file, const struct hp_state_row *state,
                        struct checks checks, size_t copy)
{
    file->state = *state;
    file->damaged = false;
    file->open_calls = read_checked_table(file, &hp_open_call_schemas[copy],
                                          &file->state.open_call_count, state->open_calls_crc);
    file->totals = read_checked_table(file, &hp_total_schemas[copy], &file->state.total_count,
                                      state->totals_crc);
    read_extents(file, checks, copy);
    for (int i = 0; i < HP_TABLE_COUNT; i++) {
        const struct hp_schema *schema = &hp_rank_tables[i];
        file->tables[i] = read_table(file, schema, &file->state.rows[i]);
        const struct hp_check_row *check = find_check(file, checks, schema->name);
        file->damaged |=
            file->state.rows[i] != state->rows[i] ||
            (check && check->rows_crc !=
                          libdeflate_crc32(0, file->tables[i], state->rows[i] * schema->row_size));
    }
}

static bool state_is_valid(const struct hp_state_row *state)
{
    return state->sequence &&
           state->crc == libdeflate_crc32(0, state, offsetof(struct hp_state_row, crc)) &&
           HP_MAX(state->ticks, state->profile_since) <= (uint64_t)HP_TIME_LIMIT &&
           state->rank >= 0 && state->rank < INT32_MAX && state->ending <= HP_ENDING_KILLED &&
           state->mpi_phase <= HP_MPI_FINALIZED;
}

/* Takes the newest state that is whole; failing that, what is left of the newest. */
static int read_contents(struct hp_rank_file *file, struct hp_error *err)
{
    uint64_t count = 2;
    struct hp_state_row states[2] = {{0}}, *stored = read_table(file, &hp_state_schema, &count);
    for (size_t i = 0; i < count; i++)
        if (state_is_valid(&stored[i]))
            states[i] = stored[i];
    free(stored);
    size_t newest = states[1].sequence > states[0].sequence;
    if (!states[newest].sequence)
        return hp_fail(err, "it is damaged, or its recorder ended before it had written anything");

    /* A live writer has made the file longer since it was opened. */
    int *fd = NULL;
    struct stat status;
    if (H5Fget_vfd_handle(file->file, H5P_DEFAULT, (void **)&fd) >= 0 && fstat(*fd, &status) == 0)
        file->size = (uint64_t)status.st_size;
    struct checks checks = {.count = MAX_CHECKS};
    checks.rows = read_table(file, &hp_check_schema, &checks.count);
    read_tables(file, &states[newest], checks, newest);
    if (file->damaged && states[!newest].sequence) {
        struct hp_rank_file older = *file;
        read_tables(&older, &states[!newest], checks, !newest);
        free_tables(older.damaged ? &older : file);
        if (!older.damaged)
            *file = older;
    }
    free(checks.rows);
    file->events = hp_h5_open_events(file->file);
    return 0;
}

/* From the server: an NFS client's own idea of a file may be a minute old. */
static int read_status(const char *path, struct statx *status)
{
    return statx(AT_FDCWD, path, AT_STATX_FORCE_SYNC, STATX_BASIC_STATS, status);
}

bool hp_rank_file_is_being_written(const char *path, uint64_t *change)
{
    struct statx status;
    if (read_status(path, &status) < 0 || !S_ISREG(status.stx_mode) ||
        status.stx_mtime.tv_sec < hp_clock_ns(CLOCK_REALTIME) / HP_SECOND - RECENT_SECONDS)
        return false;
    *change = hp_hash_mix(hp_hash_mix(status.stx_size, (uint64_t)status.stx_mtime.tv_sec),
                          status.stx_mtime.tv_nsec);
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return false;
    unsigned char start[CONSISTENCY_FLAGS_OFFSET + 1] = {0};
    bool is_open = read(fd, start, sizeof start) == sizeof start;
    /* During the first sync the server may have later pages, and still zeros for this one. */
    if (is_open && start[0])
        is_open = memcmp(start, "\211HDF", 4) == 0 && start[CONSISTENCY_FLAGS_OFFSET];
    if (is_open)
        posix_fadvise(fd, 0, 0, POSIX_FADV_DONTNEED);
    close(fd);
    return is_open;
}

int hp_rank_file_open(struct hp_rank_file *file, const char *path, struct hp_error *err)
{
    struct statx status;
    if (read_status(path, &status) < 0 || access(path, R_OK) < 0)
        return hp_fail(err, HP_UNREADABLE_FILE " (%s)", strerror(errno));
    if (!S_ISREG(status.stx_mode))
        return hp_fail(err, "it is not a regular file");
    if (!status.stx_size)
        return hp_fail(err, "it is empty");
    *file = (struct hp_rank_file){.file = open_hdf5(path), .size = status.stx_size};
    if (file->file < 0)
        return hp_fail(err, "it is cut short, damaged or not an HDF5 file");

    uint32_t version = 0;
    enum hp_format_match match =
        hp_h5_check_format(file->file, HP_RANK_FORMAT, HP_RANK_VERSION, &version);
    if (match == HP_FORMAT_KNOWN && read_contents(file, err) == 0)
        return 0;
    if (match == HP_FORMAT_FOREIGN)
        hp_fail(err, is_cut(file) ? "it is cut short" : "it is damaged or not an hprof rank file");
    if (match == HP_FORMAT_NEWER)
        hp_fail(err, "its format version %u is newer than this hprof's %d", version,
                HP_RANK_VERSION);
    H5Fclose(file->file);
    return -1;
}

void hp_rank_file_close(struct hp_rank_file *file)
{
    free_tables(file);
    free(file->staged_blocks.items);
    free(file->staged_gpu_chunks.items);
    free(file->gpu_chunks.items);
    free(file->devices.items);
    for (size_t i = 0; i < HP_COUNT_OF(file->collector_rows); i++)
        free(file->collector_rows[i].items);
    H5Fclose(file->file);
}

const char *hp_rank_file_string(const struct hp_rank_file *file, uint64_t offset)
{
    const char *strings = file->tables[HP_TABLE_STRINGS];
    return offset < file->state.rows[HP_TABLE_STRINGS] ? strings + offset : "";
}

const char *hp_rank_file_metadata(const struct hp_rank_file *file, const char *key)
{
    const struct hp_metadata_row *metadata = file->tables[HP_TABLE_METADATA];
    for (size_t i = file->state.rows[HP_TABLE_METADATA]; i-- > 0;)
        if (strcmp(hp_rank_file_string(file, metadata[i].key), key) == 0)
            return hp_rank_file_string(file, metadata[i].value);
    return "";
}
