#include "analysis/profile/other_processes.h"

#include <stdlib.h>

struct hp_other_processes hp_other_processes_of(const struct hp_query *query)
{
    struct hp_other_processes others = {.function = HP_NONE};
    int64_t *by_function = hp_alloc(query->run.functions.count, sizeof *by_function);
    for (size_t i = 0; i < query->run.other_processes.count; i++) {
        const struct hp_other_processes_row *row = &query->run.other_processes.items[i];
        hp_ns_add(&others.cpu_ns, row->cpu_ns);
        if (row->function == HP_NONE)
            continue;
        hp_ns_add(&by_function[row->function], row->function_ns);
        if (by_function[row->function] > others.function_ns) {
            others.function_ns = by_function[row->function];
            others.function = row->function;
        }
    }
    free(by_function);
    return others;
}
