#include "analysis/export/sqlite_database.h"

#include "analysis/export/names.h"

#include <errno.h>
#include <sqlite3.h>
#include <stdlib.h>
#include <string.h>

enum {
    ID_BITS = 24,
    ID_MASK = (1 << ID_BITS) - 1,
    MAX_ENCODED_RANKS = (1 << 15) - 1 /* by the bits above the pid; further ones by their pids */
};

static void check(struct hp_database *database, int result)
{
    if (result == SQLITE_OK || result == SQLITE_DONE)
        return;
    if (result == SQLITE_NOMEM)
        hp_out_of_memory();
    int cause = result == SQLITE_FULL ? ENOSPC : sqlite3_system_errno(database->handle);
    hp_destination_fail(database->export->destination, cause);
}

static void execute(struct hp_database *database, const char *sql)
{
    if (!hp_export_failed(database->export))
        check(database, sqlite3_exec(database->handle, sql, NULL, NULL, NULL));
}

enum listing {
    DECLARATIONS,
    NAMES,
    PARAMETERS
};

static void append_columns(sqlite3_str *sql, const char *columns, enum listing listing)
{
    for (const char *at = columns; *at;) {
        int length = (int)strcspn(at, ","), name_length = (int)strcspn(at, ", ");
        sqlite3_str_appendall(sql, at == columns ? "" : ", ");
        if (listing == PARAMETERS)
            sqlite3_str_appendall(sql, "?");
        else
            sqlite3_str_append(sql, at, listing == NAMES ? name_length : length);
        if (listing == DECLARATIONS && length == name_length)
            sqlite3_str_appendall(sql, " INTEGER");
        at += length + (at[length] == ',');
    }
}

static char *finish(sqlite3_str *sql)
{
    sqlite3_str_appendall(sql, ")");
    char *text = sqlite3_str_finish(sql);
    if (!text)
        hp_out_of_memory();
    return text;
}

static void create_table(struct hp_database *database, const struct hp_sql_table *table)
{
    sqlite3_str *sql = sqlite3_str_new(NULL);
    sqlite3_str_appendf(sql, "CREATE TABLE %s (", table->name);
    append_columns(sql, table->columns, DECLARATIONS);
    if (table->unknown) {
        sqlite3_str_appendall(sql, ", ");
        append_columns(sql, table->unknown, DECLARATIONS);
    }
    if (table->key)
        sqlite3_str_appendf(sql, ", PRIMARY KEY (%s)", table->key);
    char *text = finish(sql);
    execute(database, text);
    sqlite3_free(text);
}

static sqlite3_stmt *prepare_insert(struct hp_database *database, const struct hp_sql_table *table)
{
    sqlite3_str *sql = sqlite3_str_new(NULL);
    sqlite3_str_appendf(sql, "INSERT OR IGNORE INTO %s (", table->name);
    append_columns(sql, table->columns, NAMES);
    sqlite3_str_appendall(sql, ") VALUES (");
    append_columns(sql, table->columns, PARAMETERS);
    char *text = finish(sql);
    sqlite3_stmt *insert = NULL;
    if (!hp_export_failed(database->export))
        check(database, sqlite3_prepare_v2(database->handle, text, -1, &insert, NULL));
    sqlite3_free(text);
    return insert;
}

void hp_database_init(struct hp_database *database, struct hp_export *export)
{
    *database = (struct hp_database){.export = export};
    database->function_names = hp_alloc(export->run->functions.count, sizeof(int64_t));
    database->has_chain = hp_alloc(export->run->nodes.count, sizeof(bool));
    /* Nobody else sees the unfinished file, so it needs no journal, and no locks, which a parallel
     * file system may lack. A path that begins with "file:" would be read as a URI. */
    const char *temporary_path = export->destination->temporary_path;
    char *path = hp_format("%s%s", *temporary_path == '/' ? "" : "./", temporary_path);
    int flags = SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE | SQLITE_OPEN_NOMUTEX;
    check(database, sqlite3_open_v2(path, &database->handle, flags, "unix-none"));
    free(path);
    execute(database, "PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; BEGIN");
    for (size_t i = 0; i < HP_SQL_TABLES; i++)
        create_table(database, &hp_sql_tables[i]);
    for (size_t i = 0; i < HP_SQL_TABLES; i++)
        database->inserts[i] = prepare_insert(database, &hp_sql_tables[i]);
}

void hp_database_deinit(struct hp_database *database)
{
    for (size_t i = 0; i < HP_SQL_TABLES; i++)
        sqlite3_finalize(database->inserts[i]);
    for (size_t i = 0; hp_sql_finish[i]; i++)
        execute(database, hp_sql_finish[i]);
    execute(database, "COMMIT");
    if (sqlite3_close(database->handle) != SQLITE_OK)
        hp_destination_fail(database->export->destination, EIO);
    hp_string_table_deinit(&database->strings);
    hp_map_deinit(&database->string_ids);
    free(database->function_names);
    free(database->has_chain);
}

static void insert_if_whole(struct hp_database *database, enum hp_sql_table_id table)
{
    sqlite3_stmt *insert = database->inserts[table];
    if (database->bound[table] < sqlite3_bind_parameter_count(insert))
        return;
    database->bound[table] = 0;
    check(database, sqlite3_step(insert));
    sqlite3_reset(insert);
}

void hp_sql_integers(struct hp_database *database, enum hp_sql_table_id table,
                     const int64_t *values, size_t count)
{
    if (hp_export_failed(database->export))
        return;
    sqlite3_stmt *insert = database->inserts[table];
    for (size_t i = 0; i < count; i++) {
        int column = ++database->bound[table];
        check(database, values[i] == HP_SQL_NULL ? sqlite3_bind_null(insert, column)
                                                 : sqlite3_bind_int64(insert, column, values[i]));
    }
    insert_if_whole(database, table);
}

void hp_sql_text(struct hp_database *database, enum hp_sql_table_id table, const char *text)
{
    if (hp_export_failed(database->export))
        return;
    check(database, sqlite3_bind_text(database->inserts[table], ++database->bound[table],
                                      hp_export_valid_text(text), -1, free));
    insert_if_whole(database, table);
}

void hp_sql_real(struct hp_database *database, enum hp_sql_table_id table, double value)
{
    if (hp_export_failed(database->export))
        return;
    check(database, sqlite3_bind_double(database->inserts[table], ++database->bound[table], value));
    insert_if_whole(database, table);
}

int64_t hp_sql_string(struct hp_database *database, const char *text)
{
    uint64_t *id = hp_map_at(&database->string_ids, hp_string_table_add(&database->strings, text));
    if (!*id) {
        *id = database->string_ids.count;
        HP_SQL_INTEGERS(database, HP_SQL_STRINGS, (int64_t)*id);
        hp_sql_text(database, HP_SQL_STRINGS, text);
    }
    return (int64_t)*id;
}

int64_t hp_sql_function(struct hp_database *database, uint32_t function)
{
    int64_t *id = &database->function_names[function];
    if (!*id)
        *id = hp_sql_string(database, hp_export_function_name(database->export->run, function));
    return *id;
}

int64_t hp_sql_chain(struct hp_database *database, uint32_t node)
{
    const struct hp_run *run = database->export->run;
    if (node == HP_NONE || database->has_chain[node])
        return hp_sql_if(node != HP_NONE, node);
    database->has_chain[node] = true;
    int64_t depth = 0;
    for (uint32_t up = node; up != HP_NONE; up = run->nodes.items[up].parent) {
        const struct hp_node_row *frame = &run->nodes.items[up];
        const char *module = hp_run_text(run, run->functions.items[frame->function].module);
        const char *file = hp_run_text(run, frame->file);
        int64_t symbol = hp_sql_function(database, frame->function);
        int64_t module_id = hp_sql_string(database, module);
        int64_t file_id = *file ? hp_sql_string(database, file) : HP_SQL_NULL;
        HP_SQL_INTEGERS(database, HP_SQL_CHAINS, node, depth, symbol, module_id, file_id,
                        hp_sql_if(frame->line, frame->line));
        depth++;
    }
    return node;
}

int64_t hp_sql_global_pid(const struct hp_run *run, const struct hp_rank_row *rank, uint32_t thread)
{
    int32_t pid =
        thread < rank->threads.count ? run->threads.items[rank->threads.first + thread].pid : 0;
    uint64_t machine = (uint32_t)rank->rank % MAX_ENCODED_RANKS + 1;
    return (int64_t)((machine << ID_BITS | (uint64_t)(pid & ID_MASK)) << ID_BITS);
}

int64_t hp_sql_global_tid(const struct hp_run *run, const struct hp_rank_row *rank, uint32_t thread)
{
    int32_t tid = run->threads.items[rank->threads.first + thread].tid;
    return hp_sql_global_pid(run, rank, thread) | (tid & ID_MASK);
}
