/* The verdict on a run whose waits were analysed. docs/reference/waits.md gives the rules. */
#ifndef HP_ANALYSIS_DIAGNOSIS_FINDINGS_H
#define HP_ANALYSIS_DIAGNOSIS_FINDINGS_H

#include "analysis/profile/call_tree.h"

enum {
    HP_MAX_FINDINGS = 5
};

struct hp_finding {
    const char *kind;
    const char *view;  /* that shows more */
    uint32_t function; /* or HP_NONE */
    char *ranks;       /* the late ones, or NULL */
    int64_t saving_ns; /* the most by which fixing it would shorten the run */
    char *text;
    bool is_secondary; /* it may be a mere effect of sharing cores, so it comes after the others */
};

struct hp_findings {
    char *headline;
    HP_ARRAY(struct hp_finding) list;
};

/* False, with nothing to free, if the events cannot support a verdict: they cover too little of the
 * run or not all of its ranks, there is one rank, or what holds it up is in other threads or in
 * waits that cannot be measured. */
bool hp_findings_init(struct hp_findings *findings, const struct hp_call_tree *tree);
void hp_findings_deinit(struct hp_findings *findings);

#endif
