/* A suspect in plain words: who is late, in what, who waits, and what mending it would save. */
#ifndef HP_ANALYSIS_DIAGNOSIS_FINDING_TEXT_H
#define HP_ANALYSIS_DIAGNOSIS_FINDING_TEXT_H

#include "analysis/diagnosis/root_causes.h"
#include "analysis/system/host_diagnosis.h"
#include "analysis/text/prose.h"

/* What every story about one run draws on. */
struct hp_setting {
    const struct hp_call_tree *tree;
    const struct hp_place *places;
    const uint32_t *sites; /* from hp_site_nodes */
    struct hp_efficiency efficiency;
};

/* The host that has the suspect's late ranks and is the likelier reason, or HP_NONE. */
uint32_t hp_story_find_host(const struct hp_setting *setting, const struct hp_suspect *suspect);

/* The caller frees the text. */
char *hp_story_tell(const struct hp_setting *setting, const struct hp_suspect *suspect,
                    int64_t stake_ns);

void hp_story_add_name(struct hp_prose *prose, const struct hp_call_tree *tree, uint32_t function);

#endif
