/* Time that is not the rank's own work: on pipes, and in its other processes. */
#include "analysis/mpi/wait_states.h"
#include "analysis/profile/other_processes.h"
#include "merge/query/untold_pipes.h"
#include "runtime/format/tables/call_statistics.h"
#include "tests/unit/support/check.h"
#include "tests/unit/support/sketch.h"

static struct hp_query *query;

static uint32_t spend_in_os_call(const char *path, int64_t ns)
{
    uint32_t function = hp_node_function(query, sketch_spend(0, path, ns)->node);
    query->run.functions.items[function].kind = HP_FRAME_OS;
    return function;
}

static void check_untold_read(int64_t file_ns, int64_t all_ns, enum hp_time_category expected)
{
    query = sketch_begin(1);
    uint32_t read = spend_in_os_call("main;read", 900 * MS);
    uint32_t write = spend_in_os_call("main;write", 100 * MS);
    uint32_t poll = spend_in_os_call("main;poll", MS);
    struct hp_call_statistics_row *rows = hp_alloc(2, sizeof *rows);
    rows[0] = (struct hp_call_statistics_row){.kind = HP_STATISTICS_FILE, .ns = file_ns};
    rows[1] = (struct hp_call_statistics_row){.kind = HP_STATISTICS_OS, .ns = all_ns};
    query->run.collector_rows[HP_CALL_STATISTICS_TABLE] = (struct hp_rows){rows, 2, 2};
    sketch_context(); /* which stores the profile */
    hp_mark_untold_pipes(&query->run);
    CHECK_EQUAL(hp_time_category_of(query, read), expected);
    CHECK_EQUAL(hp_time_category_of(query, write), HP_TIME_IN_FILE_IO);
    CHECK_EQUAL(hp_time_category_of(query, poll), HP_TIME_BLOCKED);
}

static void test_other_processes_are_summed_by_function(void)
{
    query = sketch_begin(3);
    uint32_t functions[] = {hp_node_function(query, sketch_node("pack")),
                            hp_node_function(query, sketch_node("hash"))};
    CHECK_EQUAL(hp_other_processes_of(query).function, HP_NONE);
    for (int32_t r = 0; r < 3; r++)
        *HP_PUSH(query->run.other_processes) = (struct hp_other_processes_row){
            .cpu_ns = 10, .function_ns = r ? 4 : 7, .rank = r, .function = functions[r > 0]};
    struct hp_other_processes others = hp_other_processes_of(query);
    CHECK_EQUAL(others.cpu_ns, 30);
    CHECK_EQUAL(others.function, functions[1]);
    CHECK_EQUAL(others.function_ns, 8);
}

int main(void)
{
    check_untold_read(100 * MS, 1000 * MS, HP_TIME_BLOCKED);
    check_untold_read(1000 * MS, 1000 * MS, HP_TIME_IN_FILE_IO);
    check_untold_read(0, 0, HP_TIME_IN_FILE_IO); /* the statistics were lost */
    test_other_processes_are_summed_by_function();
    return 0;
}
