/* The members of each chart's part. page/types.js describes them. */
#ifndef HP_ANALYSIS_VIEWER_CHARTS_H
#define HP_ANALYSIS_VIEWER_CHARTS_H

#include "analysis/viewer/study.h"

/* Ranks by time. */
void hp_chart_write_heat(const struct hp_study *study, struct hp_part_limits limits,
                         struct hp_json *json);

/* The functions that lead the imbalance view, by rank. */
void hp_chart_write_spread(const struct hp_study *study, struct hp_part_limits limits,
                           struct hp_json *json);

/* Senders by receivers. */
void hp_chart_write_matrix(const struct hp_study *study, struct hp_part_limits limits,
                           struct hp_json *json);

/* Call paths by rank. */
void hp_chart_write_flame(const struct hp_study *study, struct hp_part_limits limits,
                          struct hp_json *json);

/* How many neighbours must share a group, if each of `count` things takes `size` cells. */
static inline size_t hp_chart_group(size_t count, size_t size, size_t cells)
{
    size_t groups = HP_MAX(cells / HP_MAX(size, 1), 1);
    return HP_MAX((count + groups - 1) / groups, 1);
}

/* Writes the member "groups": the first and the last rank of each. */
void hp_chart_write_groups(const struct hp_query *query, size_t group, struct hp_json *json);

#endif
