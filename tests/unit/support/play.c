#include "tests/unit/support/play.h"

#include "runtime/base/map.h"
#include "tests/unit/support/check.h"
#include "tests/unit/support/synthetic_gpu.h"

#include <string.h>

struct synthetic_rank play_ranks[PLAY_RANKS];
uint32_t play_thread;

static struct {
    const char *folder;
    int size;
    struct hp_map paths[PLAY_RANKS]; /* by the address of their names */
    uint32_t last_path[PLAY_RANKS];
    int64_t last_end[PLAY_RANKS];
    struct hp_query *query;
    struct hp_table table;
} play;

void play_begin(int size, int per_host)
{
    play.folder = synthetic_folder();
    play.size = size;
    play_thread = 0;
    for (int r = 0; r < size; r++) {
        struct synthetic_host host = {.number = per_host ? r / per_host : 0};
        hp_map_deinit(&play.paths[r]);
        synthetic_begin(&play_ranks[r], play.folder, r, size, &host);
    }
}

const char *play_folder(void)
{
    return play.folder;
}

const struct hp_query *play_end(int64_t end_ns)
{
    for (int r = 0; r < play.size; r++)
        synthetic_end(&play_ranks[r], end_ns);
    hp_query_destroy(play.query);
    return play.query = synthetic_merge(play.folder, 1);
}

const struct hp_query *play_span(int64_t from_ns, int64_t to_ns)
{
    return play_region(NULL, from_ns, to_ns);
}

const struct hp_query *play_region(const char *name, int64_t from_ns, int64_t to_ns)
{
    struct hp_error err;
    struct hp_selection selection = {
        .from_ns = from_ns, .to_ns = to_ns, .region = name, .with_waits = true};
    struct hp_query *query = hp_query_load(play.query->path, &selection, &err);
    CHECK(query);
    hp_query_destroy(play.query);
    return play.query = query;
}

static uint32_t path_of(int rank, const char *names)
{
    uint64_t *known = hp_map_insert(&play.paths[rank], (uintptr_t)names);
    CHECK(known);
    if (!*known)
        *known = (uint64_t)synthetic_path(&play_ranks[rank], names) + 1;
    return (uint32_t)(*known - 1);
}

static void add(int rank, struct hp_signature signature, int64_t begin_ns, int64_t end_ns)
{
    signature.path = play.last_path[rank];
    if (!signature.object && signature.op != HP_OP_NONE)
        signature.object = SYNTHETIC_WORLD;
    synthetic_add(&play_ranks[rank], play_thread, signature, begin_ns, end_ns - begin_ns);
    play.last_end[rank] = end_ns;
}

void play_call(int rank, const char *path, int64_t begin_ns, int64_t end_ns,
               struct hp_signature signature)
{
    play.last_path[rank] = path_of(rank, path);
    add(rank, signature, begin_ns, end_ns);
}

void play_more(int rank, struct hp_signature signature)
{
    signature.kind = HP_EVENT_MORE;
    add(rank, signature, play.last_end[rank], play.last_end[rank]);
}

void play_work(int rank, const char *path, int64_t begin_ns, int64_t end_ns)
{
    for (int64_t at = (begin_ns + MS / 2) / MS * MS + MS / 2; at < end_ns; at += MS)
        synthetic_event(&play_ranks[rank], play_thread, HP_EVENT_SAMPLE, path_of(rank, path), at,
                        MS);
}

void play_sleep(int rank, int64_t begin_ns, int64_t end_ns)
{
    synthetic_event(&play_ranks[rank], play_thread, HP_EVENT_OFF_CPU, HP_NONE, end_ns,
                    end_ns - begin_ns);
}

static void add_region_event(int rank, enum hp_event_kind kind, const char *regions, int64_t ns)
{
    struct hp_signature signature = {
        .kind = kind, .path = synthetic_frames(&play_ranks[rank], regions), .peer = HP_PEER_NONE};
    synthetic_add(&play_ranks[rank], play_thread, signature, ns, 0);
}

void play_enter(int rank, const char *regions, int64_t ns)
{
    add_region_event(rank, HP_EVENT_REGION_BEGIN, regions, ns);
}

void play_leave(int rank, const char *regions, int64_t ns)
{
    add_region_event(rank, HP_EVENT_REGION_END, regions, ns);
}

static bool matches(int32_t rank, uint32_t node, int wanted_rank, const char *wanted_name)
{
    const char *name = hp_node_name(play.query, node);
    return (wanted_rank < 0 || rank == wanted_rank) &&
           (!wanted_name || strcmp(name, wanted_name) == 0);
}

int64_t play_wait(int rank, const char *call, enum hp_pattern pattern)
{
    int64_t sum = 0;
    for (size_t i = 0; i < play.query->run.wait_results.wait_sums.count; i++) {
        const struct hp_wait_sum_row *row = &play.query->run.wait_results.wait_sums.items[i];
        sum +=
            row->pattern == pattern && matches(row->rank, row->node, rank, call) ? row->wait_ns : 0;
    }
    return sum;
}

int64_t play_all_waits(int rank)
{
    int64_t sum = 0;
    for (int pattern = 0; pattern < HP_PATTERN_COUNT; pattern++)
        sum += play_wait(rank, NULL, pattern);
    return sum;
}

int64_t play_cost(int rank, const char *function)
{
    int64_t sum = 0;
    for (size_t i = 0; i < play.query->run.wait_results.causes.count; i++) {
        const struct hp_cause_row *row = &play.query->run.wait_results.causes.items[i];
        sum += matches(row->rank, row->node, rank, function) ? row->cost_ns : 0;
    }
    return sum;
}

int64_t play_path(int rank, const char *function)
{
    int64_t sum = 0;
    for (size_t i = 0; i < play.query->run.wait_results.critical.count; i++) {
        const struct hp_critical_row *row = &play.query->run.wait_results.critical.items[i];
        sum += matches(row->rank, row->node, rank, function) ? row->path_ns : 0;
    }
    return sum;
}

const struct hp_table *play_view(const char *view)
{
    struct hp_call_tree tree;
    hp_call_tree_init(&tree, play.query);
    if (play.table.columns)
        hp_table_deinit(&play.table);
    struct hp_view_context context = {.query = play.query, .tree = &tree};
    hp_view_tabulate(hp_view_find(view), &context, &play.table);
    hp_call_tree_deinit(&tree);
    return &play.table;
}

union hp_cell play_cell(const struct hp_table *table, size_t row, const char *column)
{
    CHECK(row < table->row_count);
    for (size_t c = 0; c < table->column_count; c++)
        if (strcmp(table->columns[c].name, column) == 0)
            return hp_table_row(table, row)[c];
    check_failed(__FILE__, __LINE__, column);
}

bool play_says(const struct hp_table *table, const char *part)
{
    for (size_t i = 0; i < table->notes.count; i++)
        if (strstr(table->notes.items[i], part))
            return true;
    return false;
}
