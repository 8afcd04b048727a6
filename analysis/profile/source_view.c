#include "analysis/profile/function_name.h"
#include "analysis/profile/listing.h"
#include "analysis/profile/view.h"
#include "analysis/text/clean.h"
#include "analysis/text/layout.h"
#include "analysis/text/prose.h"

#include <stdlib.h>
#include <string.h>

enum {
    WHOLE_LISTING =
        60, /* lines; of a longer one the text leaves out stretches that took little time */
    NEAR_LINES = 2,
    TAB_WIDTH = 8,
    MAX_CODE_BYTES = 400 /* of a line, in the text */
};

/* Of the function's time: from these on a line is marked, and is kept in a long listing. */
static const double HOT_PART = 0.1, NOTABLE_PART = 0.005;

enum column {
    NAME,
    FILE_NAME,
    LINE,
    SELF,
    TOTAL,
    PERCENT,
    SAMPLES,
    CODE
};

static const struct hp_column columns[] = {
    [NAME] = {.name = "name", .type = HP_TEXT},
    [FILE_NAME] = {.name = "file", .type = HP_PATH},
    [LINE] = {.name = "line", .type = HP_INTEGER},
    [SELF] = {.name = "self_s", .type = HP_SECONDS},
    [TOTAL] = {.name = "total_s", .type = HP_SECONDS},
    [PERCENT] = {.name = "percent", .type = HP_REAL},
    [SAMPLES] = {.name = "samples", .type = HP_INTEGER},
    [CODE] = {.name = "code", .type = HP_TEXT},
    {0},
};

static int check_operand(const struct hp_study *study, struct hp_error *err)
{
    return hp_function_find(study->tree, study->operand, err) == HP_NONE ? -1 : 0;
}

/* With no operand: the function with the most self time of those whose definition is known, or
 * else of those with lines. HP_NONE if there is none. */
static uint32_t choose_function(const struct hp_study *study)
{
    struct hp_error checked;
    if (study->operand)
        return hp_function_find(study->tree, study->operand, &checked);
    struct hp_ranked best = {.index = HP_NONE};
    for (size_t n = 0; n < study->query->run.nodes.count; n++) {
        uint32_t function = hp_node_function(study->query, n);
        struct hp_ranked own = {function,
                                hp_code_definition(&study->query->run.code, function).line > 0,
                                study->tree->functions[function].self_ns};
        if (study->query->run.nodes.items[n].line && own.tie > 0 &&
            (own.weight > best.weight || (own.weight == best.weight && own.tie > best.tie)))
            best = own;
    }
    return (uint32_t)best.index;
}

static void add_notes(const struct hp_study *study, uint32_t f, const struct hp_listing *listing,
                      struct hp_table *table)
{
    for (size_t i = 0; i < listing->sources.count; i++)
        if (listing->sources.items[i].note)
            hp_table_note(table, "%s", listing->sources.items[i].note);
    if (hp_function_kind(study->query, f) != HP_FRAME_CODE)
        hp_table_note(table, "It is not the program's code, so it has no source; 'hprof-report "
                             "callers' shows who calls it.");
    else if (!listing->sources.count)
        hp_table_note(table,
                      "It has no line numbers; build %s with -g, or merge with --debug-path.",
                      hp_function_module(study->query, f));
    else if (!hp_summary(study->query)->sample_rate)
        hp_table_note(table, "Sampling was off, so only lines that make traced calls have a time.");
    else if (!study->tree->functions[f].total_ns)
        hp_table_note(table, "It was called, but no sample fell in it.");
}

static void fill_function(const struct hp_study *study, uint32_t function, struct hp_table *table)
{
    if (function == HP_NONE) {
        hp_table_note(table,
                      "No sample fell in code with line numbers; build the program with -g.");
        return;
    }
    struct hp_listing listing;
    hp_listing_init(&listing, study->tree, function, study->source_path);
    if (hp_function_kind(study->query, function) != HP_FRAME_CODE)
        listing.lines.count = 0;
    if (hp_study_limit(study, HP_ALL_ROWS) < listing.lines.count) {
        size_t timed = hp_listing_keep_longest(&listing, study->top);
        hp_table_note(table, "Showing %zu of the %zu lines that took time; --top all shows all.",
                      listing.lines.count, timed);
    }
    for (size_t i = 0; i < listing.lines.count; i++) {
        const struct hp_line_time *time = &listing.lines.items[i].time;
        HP_TABLE_ADD(table, {.text = hp_call_tree_name(study->tree, function)},
                     {.text = time->file}, {.integer = time->line ? time->line : HP_UNKNOWN},
                     {.integer = time->self_ns}, {.integer = time->total_ns},
                     {.real = hp_study_percent(study, time->total_ns)},
                     {.integer = (int64_t)time->samples}, {.text = listing.lines.items[i].code});
    }
    add_notes(study, function, &listing, table);
    hp_listing_deinit(&listing);
}

static void fill(const struct hp_study *study, struct hp_table *table)
{
    fill_function(study, choose_function(study), table);
}

static void print_heading(const struct hp_study *study, uint32_t function, FILE *out)
{
    const struct hp_function_sum *sum = &study->tree->functions[function];
    const char *module = hp_function_module(study->query, function);
    struct hp_prose prose = {0};
    hp_prose_absorb(&prose, hp_text_fit(sum->name, HP_PAGE_WIDTH - 1));
    if (*module)
        hp_prose_add(&prose, " in %s", module);
    hp_prose_add(&prose, ": %s in all, %s itself", hp_phrase_time((double)sum->total_ns).text,
                 hp_phrase_time((double)sum->self_ns).text);
    int64_t calls = hp_function_calls(study->tree, function);
    if (calls != HP_UNKNOWN)
        hp_prose_add(&prose, ", %s", hp_phrase_count((uint64_t)calls, "call").text);
    uint32_t flags = hp_code_definition(&study->query->run.code, function).flags;
    if (flags & HP_DEFINITION_INLINED)
        hp_prose_add(&prose, "; inlined");
    if (flags & HP_DEFINITION_UNOPTIMISED)
        hp_prose_add(&prose, "; built without optimisation");
    char *text = hp_prose_take(&prose);
    hp_text_wrap(out, "", text);
    free(text);
}

static void print_code(const char *code, FILE *out)
{
    struct hp_prose spaced = {0};
    for (size_t i = 0; code[i] && i < MAX_CODE_BYTES; i++) {
        if (code[i] == '\t')
            hp_prose_add(&spaced, "%*s", (int)(TAB_WIDTH - spaced.length % TAB_WIDTH), "");
        else
            hp_prose_add(&spaced, "%c", code[i]);
    }
    char *text = hp_prose_take(&spaced), *clean = hp_text_clean(text);
    fprintf(out, " %s%s", clean, strlen(code) > MAX_CODE_BYTES ? "..." : "");
    free(clean);
    free(text);
}

static void print_row(const union hp_cell *row, int64_t function_ns, int width, FILE *out)
{
    int64_t total_ns = row[TOTAL].integer, self_ns = row[SELF].integer;
    if (total_ns)
        fprintf(out, "%7.1f  %*.3f", row[PERCENT].real, width, (double)total_ns / 1e9);
    else
        fprintf(out, "%7s  %*s", "", width, "");
    fprintf(out, "  %*s", width,
            self_ns ? hp_phrase_format("%.3f", (double)self_ns / 1e9).text : "");
    if (row[LINE].integer == HP_UNKNOWN)
        fprintf(out, "  %5s", "-");
    else
        fprintf(out, "  %5u", (unsigned)row[LINE].integer);
    fputs(total_ns && (double)total_ns >= HOT_PART * (double)function_ns ? " >" : " |", out);
    if (row[CODE].text)
        print_code(row[CODE].text, out);
    fputc('\n', out);
}

static bool is_near_time(const struct hp_table *table, size_t row, int64_t function_ns)
{
    size_t end = HP_MIN(row + NEAR_LINES + 1, table->row_count);
    for (size_t i = row - HP_MIN(row, NEAR_LINES); i < end; i++)
        if ((double)hp_table_row(table, i)[TOTAL].integer > NOTABLE_PART * (double)function_ns)
            return true;
    return row < NEAR_LINES;
}

static void print_file_heading(const char *file, int width, FILE *out)
{
    fputc('\n', out);
    hp_text_wrap(out, "", file ? file : "With no line number:");
    fprintf(out, "percent  %*s  %*s   line\n", width, "total_s", width, "self_s");
}

static void print_rows(const struct hp_study *study, uint32_t function,
                       const struct hp_table *table, FILE *out)
{
    int64_t function_ns = study->tree->functions[function].total_ns;
    int width = (int)strlen(hp_phrase_format("%7.3f", (double)function_ns / 1e9).text);
    bool whole = study->top || table->row_count <= WHOLE_LISTING;
    const union hp_cell *last = NULL;
    size_t shown = 0;
    for (size_t i = 0; i < table->row_count; i++) {
        const union hp_cell *row = hp_table_row(table, i);
        const char *file = row[FILE_NAME].text;
        if (!whole && !is_near_time(table, i, function_ns))
            continue;
        if (!last || !file || !last[FILE_NAME].text || strcmp(file, last[FILE_NAME].text) != 0)
            print_file_heading(file, width, out);
        else if (row[LINE].integer > last[LINE].integer + 1 && (row[CODE].text || last[CODE].text))
            fprintf(out, "%*s\n", (int)strlen("percent       line") + 2 * width, "...");
        print_row(row, function_ns, width, out);
        last = row;
        shown++;
    }
    if (shown < table->row_count)
        fprintf(out, "\n" HP_NOTE_CUT "\n", shown, table->row_count);
}

static void print(const struct hp_study *study, FILE *out)
{
    uint32_t function = choose_function(study);
    struct hp_table table;
    hp_table_init(&table, "source", columns);
    fill_function(study, function, &table);
    if (function != HP_NONE)
        print_heading(study, function, out);
    for (size_t i = 0; i < table.notes.count; i++)
        hp_text_wrap(out, "", table.notes.items[i]);
    if (function != HP_NONE)
        print_rows(study, function, &table, out);
    hp_table_deinit(&table);
}

const struct hp_view hp_source_view = {
    .name = "source",
    .summary = "A function's code, with the time of each line",
    .columns = columns,
    .fill = fill,
    .print = print,
    .operand = "FUNCTION",
    .check_operand = check_operand,
};
