/* The verdict. docs/reference/waits.md gives the rules. */
#ifndef HP_ANALYSIS_DIAGNOSIS_FINDINGS_H
#define HP_ANALYSIS_DIAGNOSIS_FINDINGS_H

#include "analysis/profile/call_tree.h"

enum {
    HP_MAX_FINDINGS = 5
};

/* Findings are ordered by this first, and then by their savings. */
enum hp_precedence {
    HP_LEADS,     /* a hang or a crash */
    HP_DOMINATES, /* waiting for cores, where that outweighs the rest */
    HP_OF_PROGRAM,
    HP_OF_MACHINE,
};

struct hp_finding {
    const char *kind;
    const char *view;  /* that shows more */
    const char *name;  /* of the phase, or NULL; the call tree or the query owns it */
    uint32_t node;     /* of the phase, or HP_NONE */
    uint32_t lock;     /* the node of the lock that threads wait for; else 0 */
    char *ranks;       /* or NULL */
    int64_t saving_ns; /* or HP_UNKNOWN */
    char *text;
    enum hp_precedence precedence;
};

struct hp_findings {
    char *headline;
    HP_ARRAY(struct hp_finding) list;
    struct hp_call_tree common_tree; /* of the span that all ranks recorded, if that is shorter */
};

/* It replays the run, unless merged.h5 or the query has the results. */
void hp_findings_init(struct hp_findings *findings, const struct hp_call_tree *tree);
void hp_findings_deinit(struct hp_findings *findings);

/* For a merge request's `predict`: has the replays made that the findings need. */
void hp_findings_predict(const struct hp_query *query);

#endif
