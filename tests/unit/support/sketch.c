#include "tests/unit/support/sketch.h"

#include "analysis/diagnosis/overview.h"
#include "analysis/text/clean.h"
#include "merge/run/tables.h"
#include "runtime/base/map.h"
#include "tests/unit/support/check.h"

#include <stdlib.h>
#include <string.h>

struct profile {
    struct hp_profile_row *items;
    size_t count, capacity;
};

static struct sketch {
    struct hp_query query;
    struct profile *profile; /* by rank */
    struct hp_map function_numbers, node_numbers;
    HP_ARRAY(void *) blocks;
    HP_ARRAY(void *) tables;
    HP_ARRAY(void *) trees;
} sketch;

static void *keep(void *block)
{
    *HP_PUSH(sketch.blocks) = block;
    return block;
}

static void discard(void)
{
    for (size_t i = 0; i < sketch.tables.count; i++)
        hp_table_deinit(sketch.tables.items[i]);
    for (size_t i = 0; i < sketch.trees.count; i++)
        hp_call_tree_deinit(sketch.trees.items[i]);
    for (size_t r = 0; r < sketch.query.run.ranks.count; r++)
        free(sketch.profile[r].items);
    for (size_t i = 0; i < sketch.blocks.count; i++)
        free(sketch.blocks.items[i]);
    free(sketch.blocks.items);
    free(sketch.tables.items);
    free(sketch.trees.items);
    hp_run_deinit(&sketch.query.run);
    hp_map_deinit(&sketch.function_numbers);
    hp_map_deinit(&sketch.node_numbers);
    sketch = (struct sketch){0};
}

struct hp_query *sketch_begin(size_t ranks)
{
    static char path[] = "run/merged.h5";
    discard();
    struct hp_run *run = &sketch.query.run;
    hp_run_init(run);
    sketch.query.path = path;
    sketch.profile = keep(hp_alloc(ranks, sizeof *sketch.profile));
    *run->summary.items = (struct hp_summary_row){.command = hp_run_string(run, "./solver"),
                                                  .program = hp_run_string(run, "solver"),
                                                  .launch = hp_run_string(run, "1"),
                                                  .sample_rate = 1000 * MS / SKETCH_SAMPLE_NS,
                                                  .world_size = (int32_t)ranks,
                                                  .complete = true};
    *HP_PUSH(run->hosts) = (struct hp_host_row){.name = hp_run_string(run, "node0"),
                                                .method = hp_run_string(run, "reference")};
    for (size_t r = 0; r < ranks; r++)
        *HP_PUSH(run->ranks) = (struct hp_rank_row){.rank = (int32_t)r,
                                                    .thread_count = 1,
                                                    .ending = HP_ENDING_EXIT,
                                                    .mpi_phase = HP_MPI_FINALIZED,
                                                    .complete = true,
                                                    .last_node = HP_NONE,
                                                    .since_call_ns = HP_UNKNOWN};
    return &sketch.query;
}

struct hp_rank_row *sketch_rank(size_t rank)
{
    return &sketch.query.run.ranks.items[rank];
}

static uint32_t intern_function(const char *text, size_t length)
{
    uint64_t *number = hp_map_at(&sketch.function_numbers, hp_hash_bytes(text, length));
    if (*number)
        return (uint32_t)(*number - 1);
    char *full = keep(hp_format("%.*s", (int)length, text)), *bang = strchr(full, '!');
    const char *module = "solver";
    enum hp_frame_kind kind = HP_FRAME_CODE;
    if (bang) {
        *bang = 0;
        module = full;
        full = bang + 1;
    }
    if (strncmp(full, "MPI_", 4) == 0 || full[0] == '<') {
        kind = full[0] == '<' ? HP_FRAME_LABEL : HP_FRAME_MPI;
        module = "";
    }
    struct hp_run *run = &sketch.query.run;
    const char *name = keep(hp_format("%.*s", (int)strcspn(full, "("), full));
    *HP_PUSH(run->functions) = (struct hp_function_row){.name = hp_run_string(run, name),
                                                        .full_name = hp_run_string(run, full),
                                                        .module = hp_run_string(run, module),
                                                        .kind = kind};
    *number = run->functions.count;
    return (uint32_t)(*number - 1);
}

uint32_t sketch_child(uint32_t parent, const char *frame)
{
    size_t length = strcspn(frame, "@;");
    uint32_t function = intern_function(frame, length);
    uint32_t line = frame[length] == '@' ? (uint32_t)strtoul(frame + length + 1, NULL, 10) : 0;
    uint64_t key = hp_hash_mix(hp_hash_mix(hp_hash_mix(0, parent), function), line);
    uint64_t *number = hp_map_at(&sketch.node_numbers, key);
    if (!*number) {
        *HP_PUSH(sketch.query.run.nodes) = (struct hp_node_row){
            .parent = parent,
            .function = function,
            .file = hp_run_string(&sketch.query.run, line ? "/src/solver.c" : ""),
            .line = line};
        *number = sketch.query.run.nodes.count;
    }
    return (uint32_t)(*number - 1);
}

uint32_t sketch_node(const char *path)
{
    uint32_t node = sketch_child(HP_NONE, path);
    while ((path = strchr(path, ';')))
        node = sketch_child(node, ++path);
    return node;
}

static struct hp_profile_row *row_of(struct profile *profile, uint32_t node)
{
    size_t at = profile->count;
    while (at && profile->items[at - 1].node >= node)
        at--;
    if (at == profile->count || profile->items[at].node != node) {
        (void)HP_PUSH(*profile);
        memmove(&profile->items[at + 1], &profile->items[at],
                (profile->count - 1 - at) * sizeof *profile->items);
        profile->items[at] = (struct hp_profile_row){.node = node};
    }
    return &profile->items[at];
}

struct hp_profile_row *sketch_spend_at(size_t rank, uint32_t node, int64_t ns)
{
    uint32_t function = hp_node_function(&sketch.query, node);
    struct hp_rank_row *spender = &sketch.query.run.ranks.items[rank];
    struct hp_profile_row *spent = row_of(&sketch.profile[rank], node);
    spent->self_ns += ns;
    if (hp_function_kind(&sketch.query, function) == HP_FRAME_MPI) {
        spent->calls++;
        spender->mpi_ns += ns;
    } else if (hp_function_is_off_cpu(&sketch.query, function)) {
        spender->off_cpu_ns += ns;
    } else {
        spent->samples += ns / SKETCH_SAMPLE_NS;
        spender->compute_ns += ns;
    }
    spender->wall_ns += ns;
    sketch.query.wall_ns = HP_MAX(sketch.query.wall_ns, spender->wall_ns);
    return spent;
}

struct hp_profile_row *sketch_spend(size_t rank, const char *path, int64_t ns)
{
    return sketch_spend_at(rank, sketch_node(path), ns);
}

struct hp_view_context *sketch_context(void)
{
    struct hp_run *run = &sketch.query.run;
    run->profile.count = 0;
    for (size_t r = 0; r < run->ranks.count; r++)
        run->ranks.items[r].profile =
            HP_APPEND(run->profile, sketch.profile[r].items, sketch.profile[r].count);
    struct hp_call_tree *tree = keep(hp_alloc(1, sizeof *tree));
    hp_call_tree_init(tree, &sketch.query);
    *HP_PUSH(sketch.trees) = tree;
    struct hp_view_context *context = keep(hp_alloc(1, sizeof *context));
    *context = (struct hp_view_context){.query = &sketch.query, .tree = tree};
    return context;
}

const struct hp_table *sketch_table(const char *view)
{
    struct hp_table *table = keep(hp_alloc(1, sizeof *table));
    CHECK(hp_view_find(view));
    hp_view_tabulate(hp_view_find(view), sketch_context(), table);
    *HP_PUSH(sketch.tables) = table;
    return table;
}

static void ignore(const char *kind, const char *text)
{
    (void)kind;
    (void)text;
}

/* With no view, the overview. */
const char *sketch_write(const char *view, const struct hp_table_writer *writer,
                         const struct hp_view_context *context)
{
    char *text = NULL;
    size_t length;
    FILE *out = open_memstream(&text, &length);
    CHECK(out);
    if (view)
        hp_view_write(hp_view_find(view), context, writer, out, ignore);
    else
        hp_overview_print(context->tree, out);
    CHECK(fclose(out) == 0);
    return keep(text);
}

const char *sketch_text(const char *view)
{
    return sketch_write(view, &hp_text_writer, sketch_context());
}

const char *sketch_overview(void)
{
    return sketch_text(NULL);
}

union hp_cell cell_at(const struct hp_table *table, size_t row, const char *column)
{
    CHECK(row < table->row_count);
    for (size_t i = 0; i < table->column_count; i++)
        if (strcmp(table->columns[i].name, column) == 0)
            return hp_table_row(table, row)[i];
    check_failed(__FILE__, __LINE__, column);
}

size_t row_with(const struct hp_table *table, const char *column, const char *text)
{
    for (size_t row = 0; row < table->row_count; row++) {
        const char *found = cell_at(table, row, column).text;
        if (found && strcmp(found, text) == 0)
            return row;
    }
    check_failed(__FILE__, __LINE__, text);
}

void check_says(const char *file, int line, const char *text, const char *part)
{
    char *flowed = keep(hp_strdup(text)), *end = flowed;
    for (const char *at = text; *at; at++)
        if (!strchr(" \n", *at) || end == flowed || end[-1] != ' ')
            *end++ = (char)(*at == '\n' ? ' ' : *at);
    *end = 0;
    if (!strstr(flowed, part))
        check_text(file, line, text, part);
}

size_t count_lines(const char *text)
{
    size_t lines = 0;
    for (; *text; text++)
        lines += *text == '\n';
    return lines;
}

size_t widest_line(const char *text)
{
    size_t widest = 0, width = 0;
    while (*text) {
        uint32_t code = hp_utf8_next(&text);
        width = code == '\n' ? 0 : width + hp_utf8_width(code);
        widest = HP_MAX(widest, width);
    }
    return widest;
}
