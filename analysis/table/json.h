/* Values as JSON. Only one thread at a time may use `out`. */
#ifndef HP_ANALYSIS_TABLE_JSON_H
#define HP_ANALYSIS_TABLE_JSON_H

#include "analysis/table/table.h"

#include <stdio.h>

/* In ASCII, so that readers need not agree on an encoding. An invalid byte becomes U+FFFD. */
void hp_json_string(const char *text, FILE *out);

void hp_json_cell(union hp_cell cell, enum hp_type type, FILE *out);

#endif
