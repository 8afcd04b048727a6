/* Every format, with names that try to be more than text. */
#include "analysis/table/json_emitter.h"
#include "analysis/text/clean.h"
#include "analysis/text/layout.h"
#include "tests/unit/support/check.h"
#include "tests/unit/support/sketch.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static const struct hp_table_writer *const writers[] = {&hp_text_writer, &hp_csv_writer,
                                                        &hp_json_writer};

static void check_written(const struct hp_table *table, const struct hp_table_writer *writer,
                          const char *expected)
{
    char *text = NULL;
    size_t length;
    FILE *out = open_memstream(&text, &length);
    CHECK(out);
    writer->write(table, out);
    CHECK(fclose(out) == 0);
    CHECK_TEXT(text, expected);
    free(text);
}

static void test_cells(void)
{
    static const struct hp_column columns[] = {
        {.name = "name", .type = HP_TEXT},
        {.name = "time_s", .type = HP_SECONDS},
        {.name = "bytes", .type = HP_BYTES},
        {.name = "ratio", .type = HP_REAL},
        {.name = "ok", .type = HP_BOOLEAN, .data_only = true},
        {0},
    };
    struct hp_table table;
    hp_table_init(&table, "t", columns);
    HP_TABLE_ADD(&table, {.text = "=1+\"a\",\x1b\xff\xc3\xa9"}, {.integer = 1500000001},
                 {.integer = 1536}, {.real = 0.25}, {.integer = true});
    HP_TABLE_ADD(&table, {.text = ""}, {.integer = HP_UNKNOWN}, {.integer = HP_UNKNOWN},
                 {.real = NAN}, {.integer = HP_UNKNOWN});
    HP_TABLE_ADD(&table, {.text = "\xf0\x9f\x98\x80\\"}, {.integer = -20 * MS}, {.integer = 0},
                 {.real = INFINITY}, {.integer = false});
    hp_table_note(&table, "a\nb");
    check_written(&table, &hp_json_writer,
                  "{\"view\": \"t\",\n \"rows\": [\n"
                  "  {\"name\": \"=1+\\\"a\\\",\\u001b\\ufffd\\u00e9\", \"time_s\": 1.500000001, "
                  "\"bytes\": 1536, \"ratio\": 0.25, \"ok\": true},\n"
                  "  {\"name\": null, \"time_s\": null, \"bytes\": null, \"ratio\": null, "
                  "\"ok\": null},\n"
                  "  {\"name\": \"\\ud83d\\ude00\\\\\", \"time_s\": -0.02, \"bytes\": 0, "
                  "\"ratio\": null, \"ok\": false}],\n"
                  " \"notes\": [\n  \"a\\u000ab\"]}\n");
    check_written(&table, &hp_csv_writer,
                  "name,time_s,bytes,ratio,ok\n"
                  "\"'=1+\"\"a\"\",\\x1b\\xff\xc3\xa9\",1.500000001,1536,0.25,true\n"
                  ",,,,\n"
                  "\xf0\x9f\x98\x80\\,-0.02,0,,false\n");
    check_written(&table, &hp_text_writer,
                  "name              time_s     bytes  ratio\n"
                  "=1+\"a\",\\x1b\\xff\xc3\xa9   1.500  1.50 KiB   0.25\n"
                  "-                      -         -      -\n"
                  "\xf0\x9f\x98\x80\\               -0.020       0 B      -\n"
                  "\na\\x0ab\n");
    hp_table_deinit(&table);
}

static void check_fit(const char *text, size_t width, const char *expected)
{
    char *fitted = hp_text_fit(text, width);
    CHECK_TEXT(fitted, expected);
    free(fitted);
}

static void test_shortening(void)
{
    const char *name = "outer::inner::Grid<std::vector<std::pair<int, long>>>::relax";
    check_fit(name, 60, name);
    check_fit(name, 45, "outer::inner::Grid<std::vector<...>>::relax");
    check_fit(name, 30, "outer::inner::Grid<...>::relax");
    check_fit(name, 20, "...Grid<...>::relax");
    check_fit("a_rather_long_function_name", 13, "a_rat..._name");
    check_fit("\xc0\xaf \xed\xa0\x80 \xc2\x9b \xe2\x80\xae \xe2\x82", 99,
              "\\xc0\\xaf \\xed\\xa0\\x80 \\u009b \\u202e \\xe2\\x82");
}

static void check_harmless(const char *text)
{
    while (*text) {
        uint32_t code = hp_utf8_next(&text);
        CHECK(code != HP_UTF8_INVALID);
        CHECK(!hp_utf8_is_control(code) || code == '\n' || code == '\f' || code == '\t');
    }
}

static void fill_with_junk(char *text, size_t room)
{
    static const char *const pieces[] = {
        "\x1b[2J", "\r", "\a", "\xff", "\xe2\x82",     "\xc2\x9b", "<", ">",
        "::",      "\"", "\\", "%n",   "\xe6\xbc\xa2", "x",        ","};
    char *end = stpcpy(text, "f");
    for (size_t count = random_below(room / 5); count > 0; count--)
        end = stpcpy(end, pieces[random_below(HP_COUNT_OF(pieces))]);
}

static void test_junk_stays_text(uint64_t seed)
{
    static char name[200], other[200];
    random_seed(seed);
    fill_with_junk(name, sizeof name);
    fill_with_junk(other, sizeof other);
    size_t width = random_below(60);
    char *fitted = hp_text_fit(name, width);
    CHECK(hp_text_width(fitted) <= width);
    free(fitted);

    struct hp_query *query = sketch_begin(2);
    struct hp_summary_row *summary = query->run.summary.items;
    struct hp_host_row *host = query->run.hosts.items;
    uint32_t junk = hp_run_string(&query->run, other);
    summary->command = summary->label = summary->started = host->name = host->method = junk;
    query->path = other;
    hp_run_note(&query->run, "%s", other);
    uint32_t node = sketch_child(sketch_node("main"), name);
    sketch_spend_at(0, node, 900 * MS);
    sketch_spend_at(1, sketch_child(node, "MPI_Recv"), 900 * MS);
    sketch_rank(1)->last_node = sketch_child(node, "MPI_Recv");
    sketch_rank(1)->ending = HP_ENDING_KILLED;
    check_harmless(sketch_overview());
    for (size_t v = 0; hp_views[v]; v++)
        for (size_t w = 0; w < HP_COUNT_OF(writers); w++)
            check_harmless(sketch_write(hp_views[v]->name, writers[w], sketch_context()));
}

static void test_document(void)
{
    static const struct hp_column tree[] = {
        {.name = "time",
         .type = HP_SECONDS,
         .decimals = 1,
         .min_width = 6,
         .blank_if_unknown = true},
        {.name = "depth", .type = HP_INTEGER, .indent = 2},
        {.name = "name", .type = HP_TEXT},
        {0},
    };
    static const struct hp_column wide[] = {
        {.name = "key", .type = HP_TEXT},
        {.name = "a", .type = HP_TEXT, .min_width = 60, .uncut = true},
        {.name = "b", .type = HP_TEXT, .min_width = 60, .uncut = true},
        {0},
    };
    struct hp_document document = {0};
    hp_document_line(&document, "Heading\x1b");
    hp_document_paragraph(&document, "1. ", "Two  words");
    struct hp_table *table = hp_document_table(&document, tree);
    HP_TABLE_ADD(table, {.integer = 1500 * MS}, {.integer = 0}, {.text = "main"});
    HP_TABLE_ADD(table, {.integer = HP_UNKNOWN}, {.integer = 1}, {.text = "solve"});
    hp_document_table(&document, tree)->title = hp_strdup("Left out, with no rows");
    hp_document_blank_line(&document);
    table = hp_document_table(&document, wide);
    table->repeated_columns = 1;
    HP_TABLE_ADD(table, {.text = "x"}, {.text = "1"}, {.text = "2"});
    hp_chart_add_row(hp_document_chart(&document, 7), "rank 0", "## M", NULL);

    char *text = NULL;
    size_t length;
    FILE *out = open_memstream(&text, &length);
    CHECK(out);
    hp_document_write(&document, out);
    CHECK(fclose(out) == 0);
    CHECK_TEXT(text, "Heading\\x1b\n"
                     "1. Two words\n"
                     "  time  name\n"
                     "   1.5  main\n"
                     "          solve\n"
                     "\n"
                     "key  a\nx    1\n\nkey  b\nx    2\n"
                     "rank 0  |## M|\n");
    free(text);
    hp_document_deinit(&document);
}

static void test_json_streams_more_than_its_buffer(void)
{
    enum {
        VALUES = 20000
    };
    char *text = NULL;
    size_t length;
    FILE *out = open_memstream(&text, &length);
    CHECK(out);
    struct hp_json json;
    hp_json_init_stream(&json, out);
    hp_json_array(&json, NULL);
    for (int i = 0; i < VALUES; i++)
        hp_json_decimal(&json, NULL, -5, 3);
    hp_json_newline(&json);
    hp_json_decimal(&json, NULL, INT64_MAX, 18);
    hp_json_end_array(&json);
    hp_json_finish(&json);
    CHECK(fclose(out) == 0);
    const char *at = text + 1;
    for (int i = 0; i < VALUES; i++, at += strlen("-0.005,"))
        CHECK(strncmp(at, "-0.005,", strlen("-0.005,")) == 0);
    CHECK_TEXT(at, "\n9.223372036854775807]");
    free(text);
}

static void test_long_names_fit_the_page(void)
{
    const char *path = "main;Kokkos::Impl::ParallelFor<LAMMPS_NS::PairComputeFunctor<LAMMPS_NS::"
                       "PairLJCutKokkos<Kokkos::OpenMP>, 1, true>, Kokkos::RangePolicy<Kokkos::"
                       "OpenMP>, Kokkos::OpenMP>::execute@7";
    sketch_begin(2);
    sketch_spend(0, path, 900 * MS);
    sketch_rank(1)->last_node = sketch_child(sketch_node(path), "MPI_Allreduce");
    sketch_spend_at(1, sketch_rank(1)->last_node, 900 * MS);
    CHECK(widest_line(sketch_overview()) <= 100);
    for (size_t v = 0; hp_views[v]; v++) {
        bool whole_names = hp_views[v] == &hp_flat_view || hp_views[v] == &hp_callgraph_view;
        CHECK_EQUAL(widest_line(sketch_text(hp_views[v]->name)) > 100, whole_names);
    }
}

static void test_empty_views_say_why(void)
{
    sketch_begin(1);
    CHECK_SAYS(sketch_overview(), "No time was recorded");
    for (size_t v = 0; hp_views[v]; v++) {
        const struct hp_table *table = sketch_table(hp_views[v]->name);
        CHECK(table->row_count || table->notes.count == 1);
        if (!table->row_count)
            CHECK_SAYS(sketch_text(hp_views[v]->name), table->notes.items[0]);
    }
}

int main(void)
{
    test_cells();
    test_shortening();
    for (uint64_t seed = 1; seed <= 100; seed++)
        test_junk_stays_text(seed);
    test_long_names_fit_the_page();
    test_document();
    test_json_streams_more_than_its_buffer();
    test_empty_views_say_why();
    return 0;
}
