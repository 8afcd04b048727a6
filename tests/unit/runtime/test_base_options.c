/* hprof-run's options, as people type them. */
#include "runtime/collectors/launch.h"
#include "runtime/launch/settings.h"
#include "tests/unit/support/check.h"

#include <stdlib.h>
#include <string.h>

static struct hp_error err;
static char *words[16];

static enum hp_parsed parse(const char *line)
{
    static char copy[256];
    snprintf(copy, sizeof copy, "hprof-run %s", line);
    int count = 0;
    for (char *word = strtok(copy, " "); word; word = strtok(NULL, " "))
        words[count++] = word;
    words[count] = NULL;
    return hp_command_parse(&hp_run_command, &count, words, &err);
}

static void check_refused(const char *line, const char *message)
{
    CHECK_EQUAL(parse(line), HP_PARSED_ERROR);
    CHECK_TEXT(err.text, message);
}

int main(void)
{
    CHECK_EQUAL(parse("-oout --sample-rate=1kHz --delay 100ms --max-size 2GiB --stats a --help"),
                0);
    CHECK_TEXT(hp_settings.output, "out");
    CHECK_EQUAL(hp_launch.setup.sample_rate, 1000);
    CHECK_EQUAL(hp_settings.delay_ns, 100000000);
    CHECK_EQUAL(hp_settings.max_size, (int64_t)2 << 30);
    CHECK(hp_settings.stats);
    CHECK_TEXT(words[0], "a");
    CHECK_TEXT(words[1], "--help");

    setenv("HPROF_SAMPLE_RATE", "50", 1);
    CHECK_EQUAL(parse("--stats=false -- --odd"), HP_PARSED_RUN);
    CHECK(hp_launch.setup.sample_rate == 50 && !hp_settings.stats);
    CHECK_TEXT(words[0], "--odd");
    CHECK_EQUAL(parse("--sample-rate 0 a"), HP_PARSED_RUN);
    CHECK_EQUAL(hp_launch.setup.sample_rate, 0);
    setenv("HPROF_SAMPLE_RATE", "fast", 1);
    check_refused("a", "HPROF_SAMPLE_RATE: 'fast' is not a rate; give 1 to 10000 Hz, or 0 for no "
                       "samples");
    unsetenv("HPROF_SAMPLE_RATE");

    CHECK_EQUAL(parse("-h"), HP_PARSED_HELP);
    check_refused("--sample_rate 5", "unknown option '--sample_rate'; did you mean --sample-rate?");
    check_refused("-output x", "unknown option '-output'; did you mean --output?");
    check_refused("--frobnicate",
                  "unknown option '--frobnicate'; 'hprof-run --help' lists the options");
    check_refused("--label --stats", "--label needs a value: --label TEXT");
    check_refused("--mode fast", "--mode: 'fast' is not known; choose trace or profile");
    check_refused("--delay -1", "--delay: '-1' is not a time; write it like 2.5, 100ms or 10min");
    check_refused("--delay 1e99",
                  "--delay: '1e99' is not a time; write it like 2.5, 100ms or 10min");
    return 0;
}
