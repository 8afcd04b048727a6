/* hprof-run's command line, and each parser of values by itself. The input is words, which spaces
 * do not end: a newline or a NUL does. */
#include "runtime/base/memory.h"
#include "runtime/launch/settings.h"
#include "tests/fuzz/fuzz.h"

enum {
    MAX_WORDS = 32
};

static void check_rank_set(const char *text)
{
    struct hp_rank_set set = {0}, again = {0};
    struct hp_error err;
    if (hp_parse_rank_set(text, &set, &err) < 0 || !set.count)
        return;
    for (size_t i = 0; i < set.count; i++) {
        struct hp_rank_range range = set.ranges[i];
        REQUIRE(range.first >= 0 && range.first <= range.last);
        REQUIRE(i == 0 || range.first - 1 > set.ranges[i - 1].last);
        REQUIRE(hp_rank_set_has(&set, range.last) && !hp_rank_set_has(&set, range.first - 1));
    }
    char *spelt = hp_rank_set_format(&set, 0);
    REQUIRE(hp_parse_rank_set(spelt, &again, &err) == 0 && again.count == set.count);
    REQUIRE(memcmp(again.ranges, set.ranges, set.count * sizeof *set.ranges) == 0);
    free(spelt);
    free(hp_rank_set_format(&set, 1));
    hp_rank_set_deinit(&again);
    hp_rank_set_deinit(&set);
}

static void check_quantities(const char *text)
{
    struct hp_error err;
    int64_t ns;
    uint64_t number;
    REQUIRE(hp_parse_duration(text, &ns, &err) < 0 || ns >= 0);
    REQUIRE(hp_parse_size(text, &number, &err) < 0 || number <= INT64_MAX);
    REQUIRE(hp_parse_count(text, &number, &err) < 0 || number <= INT64_MAX);
}

static void check_command(int count, char **words)
{
    struct hp_error err = {""};
    int operands = count;
    enum hp_parsed parsed = hp_command_parse(&hp_run_command, &operands, words, &err);
    REQUIRE(parsed != HP_PARSED_ERROR || *err.text);
    if (parsed == HP_PARSED_RUN) {
        REQUIRE(operands < count && !words[operands]);
        REQUIRE(hp_settings.delay_ns >= 0 && hp_settings.duration_ns >= 0 && hp_settings.max_size);
        free(hp_settings_describe(&hp_settings));
    }
    hp_rank_set_deinit(&hp_settings.ranks);
    hp_settings = (struct hp_settings){0};
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    /* Each word has an allocation of its own, so that reading past its end is caught. */
    char *owned[MAX_WORDS + 1] = {hp_strdup("hprof-run")}, *words[MAX_WORDS + 1];
    int count = 1;
    for (size_t start = 0, at = 0; at <= size && count < MAX_WORDS; at++) {
        if (at < size && data[at] && data[at] != '\n')
            continue;
        owned[count++] = memcpy(hp_alloc(at - start + 1, 1), data + start, at - start);
        start = at + 1;
    }
    for (int i = 1; i < count; i++) {
        check_rank_set(owned[i]);
        check_quantities(owned[i]);
    }
    memcpy(words, owned, sizeof words);
    check_command(count, words);
    for (int i = 0; i < count; i++)
        free(owned[i]);
    return 0;
}
