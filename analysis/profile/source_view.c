#include "analysis/profile/function_lookup.h"
#include "analysis/profile/listing.h"
#include "analysis/profile/view.h"
#include "analysis/text/clean.h"
#include "analysis/text/layout.h"
#include "analysis/text/strbuf.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum {
    /* Of a listing with more lines, the text leaves out the parts that took little time. */
    WHOLE_LISTING = 60,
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

static int check_operand(const struct hp_view_context *context, struct hp_error *err)
{
    return hp_function_lookup(context->tree, context->operand, err) == HP_NONE ? -1 : 0;
}

/* With no operand: the function with the most self time of those whose definition is known, or
 * else of those with lines. HP_NONE if there is none. */
static uint32_t choose_function(const struct hp_view_context *context)
{
    struct hp_error checked;
    if (context->operand)
        return hp_function_lookup(context->tree, context->operand, &checked);
    struct hp_order_entry best = {.index = HP_NONE};
    for (size_t n = 0; n < context->query->run.nodes.count; n++) {
        uint32_t function = hp_node_function(context->query, n);
        struct hp_order_entry own = {
            function, hp_code_definition(&context->query->run.code, function).line > 0,
            context->tree->functions[function].self_ns};
        if (context->query->run.nodes.items[n].line && own.tie > 0 &&
            (own.weight > best.weight || (own.weight == best.weight && own.tie > best.tie)))
            best = own;
    }
    return (uint32_t)best.index;
}

static void add_notes(const struct hp_view_context *context, uint32_t f,
                      const struct hp_listing *listing, struct hp_table *table)
{
    for (size_t i = 0; i < listing->sources.count; i++)
        if (listing->sources.items[i].note)
            hp_table_note(table, "%s", listing->sources.items[i].note);
    if (hp_function_kind(context->query, f) != HP_FRAME_CODE)
        hp_table_note(table, "It is not the program's code, so it has no source; 'hprof-report "
                             "callers' shows who calls it.");
    else if (!listing->sources.count)
        hp_table_note(table,
                      "It has no line numbers; build %s with -g, or merge with --debug-path.",
                      hp_function_module(context->query, f));
    else if (!hp_summary(context->query)->sample_rate)
        hp_table_note(table, "Sampling was off, so only lines that make traced calls have a time.");
    else if (!context->tree->functions[f].total_ns)
        hp_table_note(table, "It was called, but no sample fell in it.");
}

static void fill_function(const struct hp_view_context *context, uint32_t function,
                          struct hp_table *table)
{
    if (function == HP_NONE) {
        hp_table_note(table,
                      "No sample fell in code with line numbers; build the program with -g.");
        return;
    }
    struct hp_listing listing;
    hp_listing_init(&listing, context->tree, function, context->source_path);
    if (hp_function_kind(context->query, function) != HP_FRAME_CODE)
        listing.lines.count = 0;
    if (hp_view_row_limit(context, HP_ALL_ROWS) < listing.lines.count) {
        size_t timed = hp_listing_keep_longest(&listing, context->top);
        hp_table_note(table, "Showing %zu of the %zu lines that took time; --top all shows all.",
                      listing.lines.count, timed);
    }
    for (size_t i = 0; i < listing.lines.count; i++) {
        const struct hp_line_time *time = &listing.lines.items[i].time;
        HP_TABLE_ADD(table, {.text = hp_call_tree_name(context->tree, function)},
                     {.text = time->file}, {.integer = time->line ? time->line : HP_UNKNOWN},
                     {.integer = time->self_ns}, {.integer = time->total_ns},
                     {.real = hp_view_percent(context, time->total_ns)},
                     {.integer = (int64_t)time->samples}, {.text = listing.lines.items[i].code});
    }
    add_notes(context, function, &listing, table);
    hp_listing_deinit(&listing);
}

static void fill(const struct hp_view_context *context, struct hp_table *table)
{
    fill_function(context, choose_function(context), table);
}

static void add_heading(const struct hp_view_context *context, uint32_t function,
                        struct hp_document *document)
{
    const struct hp_function_sum *sum = &context->tree->functions[function];
    const char *module = hp_function_module(context->query, function);
    struct hp_strbuf buffer = {0};
    hp_strbuf_add_owned(&buffer, hp_text_fit(sum->name, HP_PAGE_WIDTH - 1));
    if (*module)
        hp_strbuf_add(&buffer, " in %s", module);
    hp_strbuf_add(&buffer, ": %s in all, %s itself", hp_format_time((double)sum->total_ns).text,
                  hp_format_time((double)sum->self_ns).text);
    int64_t calls = hp_function_calls(context->tree, function);
    if (calls != HP_UNKNOWN)
        hp_strbuf_add(&buffer, ", %s", hp_format_count((uint64_t)calls, "call").text);
    uint32_t flags = hp_code_definition(&context->query->run.code, function).flags;
    if (flags & HP_DEFINITION_INLINED)
        hp_strbuf_add(&buffer, "; inlined");
    if (flags & HP_DEFINITION_UNOPTIMISED)
        hp_strbuf_add(&buffer, "; built without optimisation");
    char *text = hp_strbuf_take(&buffer);
    hp_document_paragraph(document, "", text);
    free(text);
}

/* The row's mark and code, with tabs expanded. The caller frees it. */
static char *marked_code(const union hp_cell *row, int64_t function_ns)
{
    int64_t total_ns = row[TOTAL].integer;
    const char *mark = total_ns && (double)total_ns >= HOT_PART * (double)function_ns ? ">" : "|";
    const char *code = row[CODE].text;
    if (!code)
        return hp_strdup(mark);
    struct hp_strbuf spaced = {0};
    for (size_t i = 0; code[i] && i < MAX_CODE_BYTES; i++) {
        if (code[i] == '\t')
            hp_strbuf_add(&spaced, "%*s", (int)(TAB_WIDTH - spaced.length % TAB_WIDTH), "");
        else
            hp_strbuf_add(&spaced, "%c", code[i]);
    }
    char *text =
        hp_format("%s %s%s", mark, spaced.text, strlen(code) > MAX_CODE_BYTES ? "..." : "");
    free(spaced.text);
    return text;
}

static void add_text_row(const union hp_cell *row, int64_t function_ns, struct hp_table *table)
{
    int64_t total_ns = row[TOTAL].integer, self_ns = row[SELF].integer;
    struct hp_short_text line = hp_format_short("%u", (unsigned)row[LINE].integer);
    char *code = marked_code(row, function_ns);
    HP_TABLE_ADD(table, {.real = total_ns ? row[PERCENT].real : NAN},
                 {.integer = hp_known_if(total_ns, total_ns)},
                 {.integer = hp_known_if(self_ns, self_ns)},
                 {.text = row[LINE].integer == HP_UNKNOWN ? NULL : line.text}, {.text = code});
    free(code);
}

static bool is_near_time(const struct hp_table *table, size_t row, int64_t function_ns)
{
    size_t end = HP_MIN(row + NEAR_LINES + 1, table->row_count);
    for (size_t i = row - HP_MIN(row, NEAR_LINES); i < end; i++)
        if ((double)hp_table_row(table, i)[TOTAL].integer > NOTABLE_PART * (double)function_ns)
            return true;
    return row < NEAR_LINES;
}

static struct hp_table *begin_file(const char *file, struct hp_document *document)
{
    static const struct hp_column text_columns[] = {
        {.name = "percent", .type = HP_REAL, .decimals = 1, .blank_if_unknown = true},
        {.name = "total_s", .type = HP_SECONDS, .decimals = 3, .blank_if_unknown = true},
        {.name = "self_s",
         .type = HP_SECONDS,
         .decimals = 3,
         .min_width = 7,
         .blank_if_unknown = true},
        {.name = "line", .type = HP_TEXT, .min_width = 5, .right_aligned = true},
        {.name = "", .type = HP_TEXT, .uncut = true, .joined = true, .blank_if_unknown = true},
        {0},
    };
    hp_document_blank_line(document);
    hp_document_paragraph(document, "", file ? file : "With no line number:");
    return hp_document_table(document, text_columns);
}

static void add_files(const struct hp_view_context *context, uint32_t function,
                      const struct hp_table *lines, struct hp_document *document)
{
    const union hp_cell none = {.integer = HP_UNKNOWN}, *last = NULL;
    int64_t function_ns = context->tree->functions[function].total_ns;
    bool whole = context->top || lines->row_count <= WHOLE_LISTING;
    struct hp_table *table = NULL;
    size_t shown = 0;
    for (size_t i = 0; i < lines->row_count; i++) {
        const union hp_cell *row = hp_table_row(lines, i);
        const char *file = row[FILE_NAME].text;
        if (!whole && !is_near_time(lines, i, function_ns))
            continue;
        if (!last || !file || !last[FILE_NAME].text || strcmp(file, last[FILE_NAME].text) != 0)
            table = begin_file(file, document);
        else if (row[LINE].integer > last[LINE].integer + 1 && (row[CODE].text || last[CODE].text))
            HP_TABLE_ADD(table, {.real = NAN}, none, none, {.text = "..."}, {.text = NULL});
        add_text_row(row, function_ns, table);
        last = row;
        shown++;
    }
    if (table)
        hp_table_note_cut(table, shown, lines->row_count);
}

static void compose(const struct hp_view_context *context, struct hp_document *document)
{

    uint32_t function = choose_function(context);
    struct hp_table lines;
    hp_table_init(&lines, "source", columns);
    fill_function(context, function, &lines);
    if (function != HP_NONE)
        add_heading(context, function, document);
    hp_table_copy_notes(hp_document_table(document, NULL), &lines);
    if (function != HP_NONE)
        add_files(context, function, &lines, document);
    hp_table_deinit(&lines);
}

const struct hp_view hp_source_view = {
    .name = "source",
    .summary = "A function's code, with the time of each line",
    .columns = columns,
    .fill = fill,
    .compose = compose,
    .operand = "FUNCTION",
    .check_operand = check_operand,
};
