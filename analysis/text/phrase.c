#include "analysis/text/phrase.h"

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

struct hp_phrase hp_phrase_format(const char *format, ...)
{
    struct hp_phrase phrase;
    va_list args;
    va_start(args, format);
    vsnprintf(phrase.text, sizeof phrase.text, format, args);
    va_end(args);
    return phrase;
}

/* Three digits, in the largest of `units` that leaves a whole part. The smallest has no parts. */
static struct hp_phrase in_units(double value, double step, const char *const *units)
{
    size_t unit = 0;
    for (; units[unit + 1] && fabs(value) >= step - 0.5; unit++)
        value /= step;
    int decimals = unit ? (fabs(value) < 99.95) + (fabs(value) < 9.995) : 0;
    return hp_phrase_format("%.*f %s", decimals, value, units[unit]);
}

struct hp_phrase hp_phrase_time(double ns)
{
    static const char *const units[] = {"ns", "us", "ms", "s", NULL};
    return ns == 0 ? hp_phrase_format("0 s") : in_units(ns, 1000, units);
}

struct hp_phrase hp_phrase_bytes(double bytes)
{
    static const char *const units[] = {"B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB", NULL};
    return in_units(bytes, 1024, units);
}

struct hp_phrase hp_phrase_number(uint64_t number)
{
    struct hp_phrase digits = hp_phrase_format("%" PRIu64, number), grouped = {""};
    size_t length = strlen(digits.text), used = 0;
    for (size_t i = 0; i < length; i++) {
        if (i && (length - i) % 3 == 0)
            grouped.text[used++] = ',';
        grouped.text[used++] = digits.text[i];
    }
    return grouped;
}

struct hp_phrase hp_phrase_count(uint64_t count, const char *noun)
{
    return hp_phrase_format("%s %s%s", hp_phrase_number(count).text, noun, count == 1 ? "" : "s");
}

const char *hp_phrase_verb(const struct hp_rank_set *ranks, const char *one, const char *many)
{
    return hp_rank_set_size(ranks) == 1 ? one : many;
}

struct hp_phrase hp_phrase_ranks(const struct hp_rank_set *ranks)
{
    char *list = hp_rank_set_format(ranks, RANGES_SPELT_OUT);
    struct hp_phrase phrase =
        hp_phrase_format("%s %s", hp_phrase_verb(ranks, "rank", "ranks"), list);
    free(list);
    return phrase;
}

const char *hp_base_name(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}
