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
        char *path =
            finding->node != HP_NONE ? hp_node_path_text(context->tree, finding->node) : NULL;
        HP_TABLE_ADD(table, {.text = finding->kind}, {.text = finding->name},
                     {.text = finding->ranks}, {.integer = finding->saving_ns},
                     {.text = finding->view}, {.text = finding->text}, {.text = path});
        free(path);
    }
    hp_table_note(table, "%s", findings.headline);
    hp_findings_deinit(&findings);
}

/* The options that chose the query's time, each after a space. The caller frees them. */
static char *selection_arguments(const struct hp_query *query)
{
    struct hp_strbuf buffer = {0};
    if (query->from_ns > 0)
        hp_strbuf_add(&buffer, " --from %.9g", (double)query->from_ns / 1e9);
    if (query->to_ns < INT64_MAX)
        hp_strbuf_add(&buffer, " --to %.9g", (double)query->to_ns / 1e9);
    if (query->region) {
        hp_strbuf_add(&buffer, " --region ");
        hp_strbuf_add_owned(&buffer, hp_shell_word(query->region));
    }
    return hp_strbuf_take(&buffer);
}

static void compose_findings(const struct hp_call_tree *tree, size_t limit,
                             struct hp_document *document)
{
    struct hp_findings findings;
    hp_findings_init(&findings, tree);
    char *run = hp_run_argument(tree->query->path), *selection = selection_arguments(tree->query);
    hp_document_paragraph(document, "", findings.headline);
    for (size_t i = 0; i < HP_MIN(findings.list.count, limit); i++) {
        hp_document_paragraph(document, hp_format_short("%zu. ", i + 1).text,
                              findings.list.items[i].text);
        hp_document_line(document, "   More: hprof-report %s %s%s", findings.list.items[i].view,
                         run, selection);
    }
    free(selection);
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
