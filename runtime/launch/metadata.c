#include "runtime/launch/metadata.h"

#include "runtime/base/memory.h"
#include "runtime/launch/node.h"
#include "runtime/launch/program.h"
#include "runtime/launch/settings.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    LONGEST_VALUE = 8192
};

struct metadata {
    HP_ARRAY(char *) list;
};

static void add(struct metadata *metadata, const char *key, const char *value)
{
    if (value)
        *HP_PUSH(metadata->list) = hp_format("%s=%.*s", key, LONGEST_VALUE, value);
}

static void add_and_free(struct metadata *metadata, const char *key, char *value)
{
    add(metadata, key, value);
    free(value);
}

static char *join(char **arguments)
{
    char *line = hp_strdup("");
    for (; *arguments && strlen(line) < LONGEST_VALUE; arguments++) {
        const char *quote = !**arguments || strpbrk(*arguments, " \t\n") ? "'" : "";
        char *longer = hp_format("%s%s%s%s%s", line, *line ? " " : "", quote, *arguments, quote);
        free(line);
        line = longer;
    }
    return line;
}

char **hp_metadata_gather(const struct hp_setup *setup, const char *launch, char **arguments,
                          const char *note)
{
    char host[256] = "", started[32] = "";
    gethostname(host, sizeof host - 1);
    struct tm utc;
    if (gmtime_r(&(time_t){time(NULL)}, &utc))
        strftime(started, sizeof started, "%Y-%m-%dT%H:%M:%SZ", &utc);

    struct metadata metadata = {0};
    add(&metadata, "launch", launch);
    add(&metadata, "host", host);
    add_and_free(&metadata, "boot_id", hp_node_read_line("/proc/sys/kernel/random/boot_id"));
    add_and_free(&metadata, "command", join(arguments));
    add(&metadata, "program", hp_program_name(arguments));
    add_and_free(&metadata, "directory", getcwd(NULL, 0));
    add(&metadata, "started", started);
    add_and_free(&metadata, "cpus", hp_node_cpus());
    add(&metadata, "label", hp_settings.label);
    add(&metadata, "clock", setup->clock.counts_cycles ? "tsc" : "monotonic");
    add_and_free(&metadata, "sample_rate", hp_format("%u", setup->sample_rate));
    add_and_free(&metadata, "options", hp_settings_describe(&hp_settings));
    add_and_free(&metadata, "ranks", hp_rank_set_format(&hp_settings.ranks, 0));
    add(&metadata, "hprof_version", HP_VERSION);
    add(&metadata, "note", note);
    *HP_PUSH(metadata.list) = NULL;
    return metadata.list.items;
}

void hp_metadata_free(char **metadata)
{
    for (char **entry = metadata; *entry; entry++)
        free(*entry);
    free(metadata);
}
