#include "analysis/diagnosis/verdict_view.h"

#include "analysis/diagnosis/findings.h"
#include "analysis/diagnosis/totals_verdict.h"
#include "analysis/profile/view.h"
#include "analysis/text/argument.h"
#include "analysis/text/layout.h"
#include "analysis/text/prose.h"

#include <stdlib.h>

static const struct hp_column columns[] = {
    {.name = "kind", .type = HP_TEXT},
    {.name = "name", .type = HP_TEXT},
    {.name = "ranks", .type = HP_RANKS},
    {.name = "saving_s", .type = HP_SECONDS},
    {.name = "view", .type = HP_TEXT},
    {.name = "text", .type = HP_TEXT},
    {0},
};

static char *describe_totals(const struct hp_call_tree *tree)
{
    struct hp_imbalance imbalance;
    hp_imbalance_init(&imbalance, tree);
    char *text = hp_verdict_describe(&imbalance, tree);
    hp_imbalance_deinit(&imbalance);
    return text;
}

static void fill(const struct hp_study *study, struct hp_table *table)
{
    struct hp_findings findings;
    if (!hp_findings_init(&findings, study->tree))
        findings.headline = describe_totals(study->tree);
    for (size_t i = 0; i < findings.list.count; i++) {
        const struct hp_finding *finding = &findings.list.items[i];
        HP_TABLE_ADD(table, {.text = finding->kind},
                     {.text = hp_call_tree_name(study->tree, finding->function)},
                     {.text = finding->ranks}, {.integer = finding->stake_ns},
                     {.text = finding->view}, {.text = finding->text});
    }
    hp_table_note(table, "%s", findings.headline);
    hp_findings_deinit(&findings);
}

static void compose_findings(const struct hp_findings *findings, const struct hp_query *query,
                             size_t limit, struct hp_document *document)
{
    char *run = hp_run_argument(query->path);
    hp_document_paragraph(document, "", findings->headline);
    for (size_t i = 0; i < HP_MIN(findings->list.count, limit); i++) {
        hp_document_paragraph(document, hp_phrase_format("%zu. ", i + 1).text,
                              findings->list.items[i].text);
        hp_document_line(document, "   More: hprof-report %s %s", findings->list.items[i].view,
                         run);
    }
    free(run);
}

bool hp_verdict_compose_findings(const struct hp_call_tree *tree, struct hp_document *document)
{
    struct hp_findings findings;
    if (!hp_findings_init(&findings, tree))
        return false;
    compose_findings(&findings, tree->query, HP_MAX_FINDINGS, document);
    hp_document_blank_line(document);
    hp_findings_deinit(&findings);
    return true;
}

char *hp_verdict_paragraph(const struct hp_imbalance *imbalance, const struct hp_call_tree *tree)
{
    struct hp_findings findings;
    if (!hp_findings_init(&findings, tree))
        return hp_verdict_describe(imbalance, tree);
    struct hp_prose prose = {0};
    hp_prose_add(&prose, "%s", findings.headline);
    for (size_t i = 0; i < findings.list.count; i++)
        hp_prose_add(&prose, " %s", findings.list.items[i].text);
    hp_findings_deinit(&findings);
    return hp_prose_take(&prose);
}

static void compose(const struct hp_study *study, struct hp_document *document)
{
    struct hp_findings findings;
    if (!hp_findings_init(&findings, study->tree))
        findings.headline = describe_totals(study->tree);
    compose_findings(&findings, study->query, hp_study_limit(study, HP_MAX_FINDINGS), document);
    hp_findings_deinit(&findings);
}

const struct hp_view hp_verdict_view = {
    .name = "verdict",
    .summary = "Why the run is slow, in at most five findings",
    .columns = columns,
    .fill = fill,
    .compose = compose,
    .reads_waits = true,
};
