#include "analysis/table/writer.h"

#include "runtime/base/options.h"

#include <inttypes.h>
#include <string.h>

#define ADDRESS_OF(writer) &(writer),
static const struct hp_table_writer *const writers[] = {HP_WRITERS(ADDRESS_OF) NULL};

int hp_parse_writer(const char *text, void *value, struct hp_error *err)
{
    const char *names[sizeof writers / sizeof(void *)] = {0};
    for (size_t i = 0; writers[i]; i++)
        names[i] = writers[i]->name;
    int index = hp_choose(text, names, err);
    if (index < 0)
        return -1;
    *(const struct hp_table_writer **)value = writers[index];
    return 0;
}

static struct hp_short_text exact_seconds(int64_t ns)
{
    uint64_t size = ns < 0 ? -(uint64_t)ns : (uint64_t)ns;
    struct hp_short_text seconds = hp_format_short("%s%" PRIu64 ".%09" PRIu64, ns < 0 ? "-" : "",
                                                   size / 1000000000, size % 1000000000);
    for (char *last = strchr(seconds.text, 0) - 1; *last == '0' && last[-1] != '.'; last--)
        *last = 0;
    return seconds;
}

struct hp_short_text hp_cell_literal(union hp_cell cell, enum hp_type type)
{
    switch (type) {
    case HP_SECONDS:
        return exact_seconds(cell.integer);
    case HP_BOOLEAN:
        return hp_format_short("%s", cell.integer ? "true" : "false");
    case HP_REAL:
    case HP_BYTE_RATE:
        return hp_format_short("%.12g", cell.real);
    default:
        return hp_format_short("%" PRId64, cell.integer);
    }
}
