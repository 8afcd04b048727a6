/* The members of each chart's part. page/types.js describes them. */
#ifndef HP_ANALYSIS_VIEWER_CHARTS_H
#define HP_ANALYSIS_VIEWER_CHARTS_H

#include "analysis/viewer/parts.h"

/* Ranks by time. */
void hp_chart_write_heat(const struct hp_view_context *context, struct hp_part_limits limits,
                         struct hp_json *json);

/* The functions that lead the imbalance view, by rank. */
void hp_chart_write_distribution(const struct hp_view_context *context,
                                 struct hp_part_limits limits, struct hp_json *json);

/* Senders by receivers. */
void hp_chart_write_matrix(const struct hp_view_context *context, struct hp_part_limits limits,
                           struct hp_json *json);

/* Call paths by rank. */
void hp_chart_write_flame(const struct hp_view_context *context, struct hp_part_limits limits,
                          struct hp_json *json);

#endif
