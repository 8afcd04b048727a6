#include "analysis/profile/gprof_fields.h"

#include "analysis/text/layout.h"

#include <stdlib.h>
#include <string.h>

enum {
    SECONDS_WIDTH = 7
};

struct hp_gprof_scale hp_gprof_scale_of(const struct hp_call_tree *tree)
{
    struct hp_gprof_scale scale = {.decimals = tree->total_ns < 1000000000 ? 4 : 2,
                                   .total_ns = tree->total_ns};
    scale.wider = (int)strlen(hp_gprof_seconds(&scale, tree->total_ns).text) - SECONDS_WIDTH;
    return scale;
}

struct hp_phrase hp_gprof_seconds(const struct hp_gprof_scale *scale, int64_t ns)
{
    int width = SECONDS_WIDTH + scale->wider;
    return ns == HP_UNKNOWN ? hp_phrase_format("%*s", width, "")
                            : hp_phrase_format("%*.*f", width, scale->decimals, (double)ns / 1e9);
}

double hp_gprof_percent(const struct hp_gprof_scale *scale, int64_t ns)
{
    return scale->total_ns > 0 ? 100.0 * (double)ns / (double)scale->total_ns : 0;
}

char *hp_gprof_name(const struct hp_call_tree *tree, uint32_t function, bool excerpt, int taken)
{
    char *label = hp_call_tree_label(tree, function);
    size_t room = HP_MAX(HP_PAGE_WIDTH - taken, HP_PAGE_WIDTH / 5);
    char *name = hp_text_fit(label, excerpt ? room : SIZE_MAX);
    free(label);
    return name;
}

void hp_gprof_print_note(const char *note, FILE *out)
{
    fputc('\n', out);
    hp_text_wrap(out, " ", note);
}
