/* The changes that `what-if` is asked about, from the command line to the prediction. */
#ifndef HP_ANALYSIS_DIAGNOSIS_WHAT_IF_H
#define HP_ANALYSIS_DIAGNOSIS_WHAT_IF_H

#include "analysis/profile/call_tree.h"
#include "merge/whatif/scenario.h"

#include <math.h>

struct hp_what_if {
    HP_ARRAY(char *) names;             /* as typed */
    HP_ARRAY(struct hp_change) changes; /* one for each; hp_what_if_predict finds the functions */
    struct hp_network network;
    bool is_unshared; /* the verdict's baseline for a run whose threads wait for cores */

    int64_t saving_ns;
    uint32_t limiting_function; /* whose time under a lock bounds the saving, or HP_NONE */
    struct hp_network measured; /* if `network` gives anything */
};

#define HP_WHAT_IF_NOTHING                                                                         \
    {                                                                                              \
        .network = {.latency_ns = NAN, .ns_per_byte = NAN}, .limiting_function = HP_NONE           \
    }

/* Option parsers, whose `value` is a struct hp_what_if. */
int hp_parse_faster(const char *text, void *value, struct hp_error *err);
int hp_parse_balance(const char *text, void *value, struct hp_error *err);
int hp_parse_latency(const char *text, void *value, struct hp_error *err);
int hp_parse_bandwidth(const char *text, void *value, struct hp_error *err);

bool hp_what_if_has_changes(const struct hp_what_if *what_if);

/* The changes to functions apply to `ranks`, or if that is empty to all. */
int hp_what_if_predict(struct hp_what_if *what_if, const struct hp_call_tree *tree,
                       const struct hp_rank_set *ranks, struct hp_error *err);
void hp_what_if_deinit(struct hp_what_if *what_if);

#endif
