#include "analysis/diagnosis/findings.h"
#include "analysis/diagnosis/sections.h"
#include "analysis/profile/call_statistics.h"
#include "analysis/profile/view.h"
#include "analysis/text/format.h"
#include "analysis/text/layout.h"

#include <stdlib.h>

static const struct hp_column columns[] = {
    {.name = "kind", .type = HP_TEXT},   {.name = "name", .type = HP_TEXT},
    {.name = "ranks", .type = HP_RANKS}, {.name = "saving_s", .type = HP_SECONDS},
    {.name = "view", .type = HP_TEXT},   {.name = "text", .type = HP_TEXT},
    {.name = "path", .type = HP_TEXT},   {0},
};

static void fill(const struct hp_view_context *context, struct hp_table *table)
{
    struct hp_findings findings;
    hp_findings_init(&findings, context->tree);
    for (size_t i = 0; i < findings.list.count; i++) {
        const struct hp_finding *finding = &findings.list.items[i];
        bool has_node = finding->node != HP_NONE;
        uint32_t function = has_node ? hp_node_function(context->query, finding->node) : HP_NONE;
        char *path = has_node ? hp_node_path_text(context->tree, finding->node) : NULL;
        HP_TABLE_ADD(table, {.text = finding->kind},
                     {.text = hp_call_tree_name(context->tree, function)}, {.text = finding->ranks},
                     {.integer = finding->saving_ns}, {.text = finding->view},
                     {.text = finding->text}, {.text = path});
        free(path);
    }
    hp_table_note(table, "%s", findings.headline);
    hp_findings_deinit(&findings);
}

static void compose_findings(const struct hp_call_tree *tree, size_t limit,
                             struct hp_document *document)
{
    struct hp_findings findings;
    hp_findings_init(&findings, tree);
    char *run = hp_run_argument(tree->query->path);
    hp_document_paragraph(document, "", findings.headline);
    for (size_t i = 0; i < HP_MIN(findings.list.count, limit); i++) {
        hp_document_paragraph(document, hp_format_short("%zu. ", i + 1).text,
                              findings.list.items[i].text);
        hp_document_line(document, "   More: hprof-report %s %s", findings.list.items[i].view, run);
    }
    free(run);
    hp_findings_deinit(&findings);
}

void hp_verdict_compose(const struct hp_call_tree *tree, struct hp_document *document)
{
    compose_findings(tree, HP_MAX_FINDINGS, document);
}

char *hp_verdict_paragraph(const struct hp_call_tree *tree)
{
    struct hp_findings findings;
    hp_findings_init(&findings, tree);
    struct hp_strbuf buffer = {0};
    hp_strbuf_add(&buffer, "%s", findings.headline);
    for (size_t i = 0; i < findings.list.count; i++)
        hp_strbuf_add(&buffer, " %s", findings.list.items[i].text);
    hp_findings_deinit(&findings);
    return hp_strbuf_take(&buffer);
}

static void compose(const struct hp_view_context *context, struct hp_document *document)
{
    compose_findings(context->tree, hp_view_row_limit(context, HP_MAX_FINDINGS), document);
}

const struct hp_view hp_verdict_view = {
    .name = "verdict",
    .summary = "Why the run is slow, in at most five findings",
    .columns = columns,
    .fill = fill,
    .compose = compose,
    .reads_waits = true,
};
