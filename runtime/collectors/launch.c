#include "runtime/collectors/launch.h"

#include "runtime/base/memory.h"
#include "runtime/collectors/list.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    MAX_SECONDS = 366 * 24 * 3600
};

#define DECLARE(name) extern const struct hp_collector_launch hp_##name##_launch;
HP_COLLECTORS(DECLARE)

#define ADDRESS(name) &hp_##name##_launch,
const struct hp_collector_launch *const hp_collector_launches[] = {HP_COLLECTORS(ADDRESS) NULL};

struct hp_launch_state hp_launch;

void hp_launch_export(const char *variable, const char *value)
{
    if (value)
        setenv(variable, value, 1);
    else
        unsetenv(variable);
}

void hp_launch_describe(const char *option, const char *value)
{
    char *before = hp_launch.described_options;
    hp_launch.described_options = hp_format("%s --%s%s%s", before ? before : "", option,
                                            value ? " " : "", value ? value : "");
    free(before);
}

char *hp_private_file(const char *name)
{
    char prefix[PATH_MAX] = "";
    if (readlink("/proc/self/exe", prefix, sizeof prefix - 1) < 0)
        prefix[0] = '\0';
    for (int level = 0; level < 2 && strrchr(prefix, '/'); level++) /* bin/hprof-run */
        *strrchr(prefix, '/') = '\0';
    return hp_format("%s/" HP_PRIVATE_DIR "/%s", prefix, name);
}

int hp_parse_run_duration(const char *text, void *value, struct hp_error *err)
{
    if (hp_parse_duration(text, value, err) < 0)
        return -1;
    if (*(int64_t *)value > MAX_SECONDS * HP_SECOND)
        return hp_fail(err, "'%s' is more than a year; give a shorter time", text);
    return 0;
}
