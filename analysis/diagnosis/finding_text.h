/* The sentences that say what a finding is. Those about its saving are added in findings.c. */
#ifndef HP_ANALYSIS_DIAGNOSIS_FINDING_TEXT_H
#define HP_ANALYSIS_DIAGNOSIS_FINDING_TEXT_H

#include "analysis/diagnosis/efficiency.h"
#include "analysis/diagnosis/root_causes.h"
#include "analysis/diagnosis/thread_losses.h"

enum hp_shape {
    HP_SHAPE_IMBALANCE,
    HP_SHAPE_SERIAL_SECTION,
    HP_SHAPE_ALTERNATION, /* a serial section of a rank that waits as long for the others' */
    HP_SHAPE_MOVING_IMBALANCE,
    HP_SHAPE_SERIALISATION,
    HP_SHAPE_LOCK_CONTENTION,
    HP_SHAPE_BUSY_TARGET, /* it computes, and its library serves windows only inside calls */
    HP_SHAPE_IDLE_DISPATCHER,
    HP_SHAPE_BUSY_DISPATCHER,
};

/* What the text of every finding about one run needs. */
struct hp_verdict_context {
    const struct hp_call_tree *tree;
    struct hp_host_diagnosis *hosts;
    uint32_t *sites; /* from hp_site_nodes */
    struct hp_phase_finder finder;
    struct hp_dispatcher dispatcher;
    struct hp_core_waits core_waits;
    struct hp_efficiency efficiency;
};

/* `ranks` are those that the finding names. `slow_host` is HP_NONE unless that host explains it. */
void hp_describe_cause(struct hp_strbuf *buffer, const struct hp_verdict_context *context,
                       const struct hp_root_cause *cause, enum hp_shape shape,
                       const struct hp_rank_set *ranks, uint32_t slow_host);

void hp_describe_core_waits(struct hp_strbuf *buffer, const struct hp_verdict_context *context);

void hp_describe_serial_share(struct hp_strbuf *buffer, const struct hp_verdict_context *context,
                              const struct hp_thread_loss *loss);
void hp_describe_uneven_threads(struct hp_strbuf *buffer, const struct hp_verdict_context *context,
                                const struct hp_thread_loss *loss);
void hp_describe_thread_lock(struct hp_strbuf *buffer, const struct hp_verdict_context *context,
                             const struct hp_thread_loss *loss);

/* "in solve (called from step)", "off the CPU ..." and the like. `caller` may be HP_NONE. */
void hp_describe_location(struct hp_strbuf *buffer, const struct hp_call_tree *tree,
                          uint32_t function, uint32_t caller);

#endif
