/* The views of time by function, arc, path and line. */
#include "tests/unit/support/check.h"
#include "tests/unit/support/sketch.h"

#include <string.h>

static int64_t number(const struct hp_table *table, const char *name, const char *column)
{
    return cell_at(table, row_with(table, "name", name), column).integer;
}

static void sketch_cycle(void)
{
    sketch_begin(1);
    sketch_spend(0, "main@1", 100 * MS);
    sketch_spend(0, "main@2;even@10", 200 * MS);
    sketch_spend(0, "main@2;even@11;odd@20", 400 * MS);
    sketch_spend(0, "main@2;even@11;odd@21;even@10", 800 * MS);
    sketch_spend(0, "main@2;even@11;odd@21;even@12;MPI_Send", 1500 * MS)->calls = 3;
    sketch_spend(0, "main@3;MPI_Send", 1000 * MS);
}

static void test_recursion_counts_once(void)
{
    sketch_cycle();
    const struct hp_table *flat = sketch_table("flat");
    CHECK_EQUAL(number(flat, "even", "self_s"), 1000 * MS);
    CHECK_EQUAL(number(flat, "even", "total_s"), 2900 * MS);
    CHECK_EQUAL(number(flat, "odd", "total_s"), 2700 * MS);
    CHECK_EQUAL(number(flat, "even", "calls"), HP_UNKNOWN);
    CHECK_EQUAL(number(flat, "MPI_Send", "calls"), 4);
    CHECK_EQUAL(number(sketch_table("imbalance"), "even", "max_s"), 2900 * MS);
    CHECK_EQUAL(number(sketch_table("lines"), "even", "self_s"), 1000 * MS);
    CHECK_EQUAL(number(sketch_table("lines"), "even", "line"), 10);
}

static void test_gprof_layout(void)
{
    sketch_cycle();
    const char *flat = "Flat profile:\n\n"
                       "Each sample counts as 0.005 seconds.\n"
                       "  %   cumulative   self              self     total\n"
                       " time   seconds   seconds    calls  ms/call  ms/call  name\n"
                       " 62.50      2.50     2.50        4   625.00   625.00  MPI_Send\n"
                       " 25.00      3.50     1.00                             even\n";
    CHECK(strncmp(sketch_text("flat"), flat, strlen(flat)) == 0);
    const char *text = sketch_text("callgraph");
    CHECK(strstr(text, "index % time    self  children    called     name\n"
                       "                                                 <spontaneous>\n"
                       "[1]    100.0    0.10    3.90                 main [1]\n"
                       "                1.00    1.90    2900/2900 ms     even <cycle 1> [3]\n"
                       "                1.00    0.00       1/4           MPI_Send [5]\n"
                       "-----------------------------------------------\n"
                       "[2]     72.5    1.40    1.50                 <cycle 1 as a whole> [2]\n"
                       "                1.00    1.50    2900 ms          even <cycle 1> [3]\n"
                       "                0.40    0.00    2700 ms          odd <cycle 1> [4]\n"
                       "-----------------------------------------------\n"
                       "                                   0 ms          odd <cycle 1> [4]\n"
                       "                1.00    1.90    2900/2900 ms     main [1]\n"
                       "[3]     72.5    1.00    1.90                 even <cycle 1> [3]\n"));
    CHECK(strstr(text, "\n\f\nIndex by function name\n"));
    CHECK_SAYS(text, "[5] MPI_Send [1] main [2] <cycle 1> [3] even [4] odd");

    struct hp_view_context *context = sketch_context();
    context->top = 1;
    CHECK_SAYS(sketch_write("callgraph", &hp_text_writer, context), "1/4 MPI_Send (5)");
}

static void test_tree_folds_lines_and_keeps_ancestors(void)
{
    sketch_cycle();
    CHECK_TEXT(sketch_write("tree", &hp_csv_writer, sketch_context()),
               "path,self_s,total_s,calls,name,depth,gpu_s\n"
               "main,0.1,4.0,,main,0,\n"
               "\"main;even\",0.2,2.9,,even,1,\n"
               "\"main;even;odd\",0.4,2.7,,odd,2,\n"
               "\"main;even;odd;even\",0.8,2.3,,even,3,\n"
               "\"main;even;odd;even;MPI_Send\",1.5,1.5,3,MPI_Send,4,\n"
               "\"main;MPI_Send\",1.0,1.0,1,MPI_Send,1,\n");
    struct hp_view_context *context = sketch_context();
    context->top = 2;
    CHECK_TEXT(sketch_write("tree", &hp_csv_writer, context),
               "path,self_s,total_s,calls,name,depth,gpu_s\n"
               "main,0.1,4.0,,main,0,\n"
               "\"main;even\",0.2,2.9,,even,1,\n");
}

static void test_namesakes_are_told_apart(void)
{
    sketch_begin(1);
    sketch_spend(0, "main;scale(int)", 10 * MS);
    sketch_spend(0, "main;scale(double)", 20 * MS);
    sketch_spend(0, "main;only(int)", 30 * MS);
    sketch_spend(0, "bash!main", 40 * MS);
    const struct hp_table *flat = sketch_table("flat");
    CHECK_EQUAL(number(flat, "scale(int)", "self_s"), 10 * MS);
    CHECK_EQUAL(number(flat, "scale(double)", "self_s"), 20 * MS);
    CHECK_EQUAL(number(flat, "only", "self_s"), 30 * MS);
    CHECK_SAYS(sketch_text("callgraph"), "main (solver) [1]");
    CHECK_SAYS(sketch_text("callgraph"), "main (bash) [2]");
}

enum {
    FUNCTIONS = 7,
    RANKS = 3
};

/* The truth, kept stack by stack. */
struct truth {
    int64_t all, self[FUNCTIONS], total[FUNCTIONS], on_rank[FUNCTIONS][RANKS];
    bool reaches[FUNCTIONS][FUNCTIONS];
};

static void add_random_stack(struct truth *truth)
{
    size_t rank = random_below(RANKS), f = 0;
    int64_t ns = 1 + (int64_t)random_below(50 * MS);
    bool on_stack[FUNCTIONS] = {0};
    uint32_t node = HP_NONE;
    for (size_t depth = 1 + random_below(6); depth > 0; depth--) {
        size_t caller = f;
        f = random_below(FUNCTIONS);
        truth->reaches[caller][f] |= node != HP_NONE;
        node = sketch_child(node, hp_format_short("f%zu@%d", f, (int)random_below(3)).text);
        truth->total[f] += on_stack[f] ? 0 : ns;
        truth->on_rank[f][rank] += on_stack[f] ? 0 : ns;
        on_stack[f] = true;
    }
    sketch_spend_at(rank, node, ns);
    truth->self[f] += ns;
    truth->all += ns;
}

static int64_t sum_where(const struct hp_table *table, const char *column, const char *key,
                         const char *value)
{
    int64_t sum = 0;
    for (size_t row = 0; row < table->row_count; row++)
        if (!key || strcmp(cell_at(table, row, key).text, value) == 0)
            sum += cell_at(table, row, column).integer;
    return sum;
}

static void check_function(const struct truth *truth, size_t f)
{
    struct hp_short_text name = hp_format_short("f%zu", f);
    const struct hp_table *flat = sketch_table("flat"), *arcs = sketch_table("callgraph");
    const struct hp_table *imbalance = sketch_table("imbalance");
    const int64_t *on = truth->on_rank[f];
    CHECK_EQUAL(number(flat, name.text, "self_s"), truth->self[f]);
    CHECK_EQUAL(number(flat, name.text, "total_s"), truth->total[f]);
    CHECK_EQUAL(sum_where(arcs, "self_s", "callee", name.text), truth->self[f]);
    CHECK_EQUAL(sum_where(arcs, "children_s", "callee", name.text),
                truth->total[f] - truth->self[f]);
    int64_t least = HP_MIN(on[0], HP_MIN(on[1], on[2])), most = HP_MAX(on[0], HP_MAX(on[1], on[2]));
    CHECK_EQUAL(number(imbalance, name.text, "min_s"), least);
    CHECK_EQUAL(number(imbalance, name.text, "max_s"), most);
    CHECK_EQUAL(on[number(imbalance, name.text, "min_rank")], least);
    CHECK_EQUAL(on[number(imbalance, name.text, "max_rank")], most);

    bool in_cycle = false;
    for (size_t other = 0; other < FUNCTIONS; other++)
        in_cycle |= other != f && truth->reaches[f][other] && truth->reaches[other][f];
    const char *marked = strstr(sketch_text("callgraph"), hp_format_short("f%zu <cycle", f).text);
    CHECK_EQUAL(marked != NULL, in_cycle);
}

static void test_random_stacks_add_up(uint64_t seed)
{
    random_seed(seed);
    sketch_begin(RANKS);
    struct truth truth = {0};
    for (size_t stacks = 1 + random_below(12); stacks > 0; stacks--)
        add_random_stack(&truth);
    for (size_t via = 0; via < FUNCTIONS; via++)
        for (size_t from = 0; from < FUNCTIONS; from++)
            for (size_t to = 0; to < FUNCTIONS; to++)
                truth.reaches[from][to] |= truth.reaches[from][via] && truth.reaches[via][to];
    CHECK_EQUAL(sum_where(sketch_table("flat"), "self_s", NULL, NULL), truth.all);
    CHECK_EQUAL(sum_where(sketch_table("tree"), "self_s", NULL, NULL), truth.all);
    CHECK_EQUAL(sum_where(sketch_table("lines"), "self_s", NULL, NULL), truth.all);
    for (size_t f = 0; f < FUNCTIONS; f++)
        if (truth.total[f])
            check_function(&truth, f);
}

/* Recursion over this path, or a search of the stack at each frame, would not finish. */
static void test_very_deep_path(void)
{
    enum {
        DEPTH = 100000
    };
    sketch_begin(2);
    uint32_t node = HP_NONE;
    for (int i = 0; i < DEPTH; i++)
        node = sketch_child(node, hp_format_short("f%d", i % (DEPTH / 2)).text);
    sketch_spend_at(1, node, 1000 * MS);
    CHECK_EQUAL(number(sketch_table("flat"), "f0", "total_s"), 1000 * MS);
    CHECK(count_lines(sketch_overview()) < 60);
    CHECK(count_lines(sketch_text("tree")) < 70);
}

int main(void)
{
    test_recursion_counts_once();
    test_gprof_layout();
    test_tree_folds_lines_and_keeps_ancestors();
    test_namesakes_are_told_apart();
    for (uint64_t seed = 1; seed <= 150; seed++)
        test_random_stacks_add_up(seed);
    test_very_deep_path();
    return 0;
}
