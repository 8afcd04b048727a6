#include "analysis/text/format.h"

#include "runtime/base/memory.h"

#include <inttypes.h>
#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    RANGES_SPELT_OUT = 6
};

struct hp_short_text hp_format_short(const char *format, ...)
{
    struct hp_short_text result;
    va_list args;
    va_start(args, format);
    vsnprintf(result.text, sizeof result.text, format, args);
    va_end(args);
    return result;
}

/* Three digits, in the largest of `units` that leaves a whole part.
 * The smallest unit gets no decimals. */
static struct hp_short_text in_units(double value, double step, const char *const *units)
{
    size_t unit = 0;
    for (; units[unit + 1] && fabs(value) >= step - 0.5; unit++)
        value /= step;
    int decimals = unit ? (fabs(value) < 99.95) + (fabs(value) < 9.995) : 0;
    return hp_format_short("%.*f %s", decimals, value, units[unit]);
}

struct hp_short_text hp_format_time(double ns)
{
    static const char *const units[] = {"ns", "us", "ms", "s", NULL};
    return ns == 0 ? hp_format_short("0 s") : in_units(ns, 1000, units);
}

struct hp_short_text hp_format_bytes(double bytes)
{
    static const char *const units[] = {"B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB", NULL};
    return in_units(bytes, 1024, units);
}

struct hp_short_text hp_format_number(uint64_t number)
{
    struct hp_short_text digits = hp_format_short("%" PRIu64, number), grouped = {""};
    size_t length = strlen(digits.text), used = 0;
    for (size_t i = 0; i < length; i++) {
        if (i && (length - i) % 3 == 0)
            grouped.text[used++] = ',';
        grouped.text[used++] = digits.text[i];
    }
    return grouped;
}

struct hp_short_text hp_format_count(uint64_t count, const char *noun)
{
    return hp_format_short("%s %s%s", hp_format_number(count).text, noun, count == 1 ? "" : "s");
}

const char *hp_verb_for_ranks(const struct hp_rank_set *ranks, const char *one, const char *many)
{
    return hp_rank_set_size(ranks) == 1 ? one : many;
}

struct hp_short_text hp_format_ranks(const struct hp_rank_set *ranks)
{
    char *list = hp_rank_set_format(ranks, RANGES_SPELT_OUT);
    struct hp_short_text result =
        hp_format_short("%s %s", hp_verb_for_ranks(ranks, "rank", "ranks"), list);
    free(list);
    return result;
}

const char *hp_base_name(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}
