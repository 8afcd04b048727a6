#include "analysis/commands/command.h"

#include "analysis/text/clean.h"
#include "analysis/viewer/report.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

enum {
    MAX_THREADS = 4096
};

static const char *command_name = "hprof";

int hp_parse_threads(const char *text, void *value, struct hp_error *err)
{
    uint64_t count;
    if (hp_parse_count(text, &count, err) < 0)
        return -1;
    if (count > MAX_THREADS)
        return hp_fail(err, "%s is too many; give at most %d", text, MAX_THREADS);
    *(unsigned *)value = (unsigned)count;
    return 0;
}

void hp_command_notify(const char *kind, const char *text)
{
    char *clean = hp_text_clean(text);
    hp_say(command_name, "%s: %s", kind, clean);
    free(clean);
}

void hp_command_exit(int status, const struct hp_error *err)
{
    char *clean = hp_text_clean(err->text);
    hp_say(command_name, "%s", clean);
    free(clean);
    exit(status);
}

void hp_command_begin(const struct hp_command *command, int *argc, char **argv)
{
    command_name = command->name;
    struct hp_error err;
    enum hp_parsed parsed = hp_command_parse(command, argc, argv, &err);
    if (parsed == HP_PARSED_ERROR)
        hp_command_exit(HP_EXIT_USAGE, &err);
    if (parsed != HP_PARSED_RUN) {
        hp_command_answer(command, parsed);
        exit(hp_command_end());
    }
}

void hp_command_refresh_report(const char *merged)
{
    struct hp_error err;
    if (hp_report_refresh(merged, &err) == 0)
        return;
    hp_wrap(&err, "cannot remake the outdated %s", HP_REPORT_NAME);
    hp_command_notify("warning", err.text);
}

struct hp_query *hp_command_load(const struct hp_merge_request *request,
                                 const struct hp_selection *selection)
{
    struct hp_error err;
    char *path = hp_merge_ensure(request, &err);
    if (path && !request->force) /* hprof-merge writes a new one anyway */
        hp_command_refresh_report(path);
    struct hp_query *query = path ? hp_query_load(path, selection, &err) : NULL;
    free(path);
    if (!query)
        hp_command_exit(HP_EXIT_FAILURE, &err);
    return query;
}

int hp_command_end(void)
{
    /* Closing, not only flushing: NFS reports a full quota then. */
    int earlier = ferror(stdout) ? (errno ? errno : EIO) : 0;
    int cause = fclose(stdout) != 0 ? errno : earlier;
    if (!cause)
        return 0;
    hp_say(command_name, "cannot write to standard output: %s; make room, or send it elsewhere",
           strerror(cause));
    return HP_EXIT_FAILURE;
}
