#include "runtime/collectors/cuda/cupti/metrics/cubins.h"

#include "runtime/base/map.h"
#include "runtime/collectors/cuda/cupti/metrics/session.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define LINE_SECTION ".debug_line"

enum {
    MAX_KEPT_BYTES = 512 << 20,
    MAX_FILES = 4096,
};

struct cubin {
    struct cubin *next;
    uint64_t crc;
    size_t size;
    uint64_t words[];
};

static struct cubin *_Atomic cubins;
static _Atomic size_t kept_bytes;

static char *files[MAX_FILES] = {""};
static size_t file_count = 1;
/* By cubin, function and address. A value is the file's number above the line. */
static struct hp_map located;

static const struct cubin *find(uint64_t crc)
{
    const struct cubin *cubin = cubins;
    while (cubin && cubin->crc != crc)
        cubin = cubin->next;
    return cubin;
}

void hp_cubins_keep(const void *bytes, size_t size)
{
    static atomic_flag warned = ATOMIC_FLAG_INIT;
    CUpti_GetCubinCrcParams checksum = {
        .size = CUpti_GetCubinCrcParamsSize, .cubinSize = size, .cubin = bytes};
    if (!bytes || !memmem(bytes, size, LINE_SECTION, sizeof LINE_SECTION) ||
        hp_profiler.GetCubinCrc(&checksum) != CUPTI_SUCCESS || find(checksum.cubinCrc))
        return;
    bool fits = atomic_fetch_add(&kept_bytes, size) + size <= MAX_KEPT_BYTES;
    struct cubin *cubin = fits ? malloc(sizeof *cubin + size) : NULL;
    if (!cubin) {
        atomic_fetch_sub(&kept_bytes, size);
        if (!atomic_flag_test_and_set(&warned))
            hp_session_warn("there is too much device code to keep, so some kernels have no source "
                            "lines; give -lineinfo only to the files of interest");
        return;
    }
    cubin->crc = checksum.cubinCrc;
    cubin->size = size;
    memcpy(cubin->words, bytes, size);
    cubin->next = cubins;
    while (!atomic_compare_exchange_weak(&cubins, &cubin->next, cubin))
        continue;
}

static uint64_t number_of(const char *folder, const char *name)
{
    char path[PATH_MAX];
    bool is_whole = !folder || !*folder || *name == '/';
    snprintf(path, sizeof path, "%s%s%s", is_whole ? "" : folder, is_whole ? "" : "/", name);
    for (size_t i = 0; i < file_count; i++)
        if (strcmp(files[i], path) == 0)
            return i;
    if (file_count == MAX_FILES || !(files[file_count] = strdup(path)))
        return 0;
    return file_count++;
}

static uint64_t ask_cupti(const struct cubin *cubin, const char *function, uint64_t offset)
{
    CUpti_GetSassToSourceCorrelationParams place = {
        .size = CUpti_GetSassToSourceCorrelationParamsSize,
        .cubin = cubin->words,
        .cubinSize = cubin->size,
        .functionName = function,
        .pcOffset = offset,
    };
    if (hp_profiler.GetSassToSourceCorrelation(&place) != CUPTI_SUCCESS)
        return 0;
    uint64_t file =
        place.fileName && place.lineNumber ? number_of(place.dirName, place.fileName) : 0;
    hp_program_free(place.fileName);
    hp_program_free(place.dirName);
    return file ? file << 32 | place.lineNumber : 0;
}

struct hp_source_line hp_cubins_locate(uint64_t crc, const char *function, uint64_t offset)
{
    uint64_t key = hp_hash_mix(hp_hash_mix(crc, offset), hp_hash_bytes(function, strlen(function)));
    uint64_t *known = hp_map_find(&located, key), value = known ? *known : 0;
    const struct cubin *cubin = known ? NULL : find(crc);
    if (cubin) {
        value = ask_cupti(cubin, function, offset);
        if ((known = hp_map_insert(&located, key)))
            *known = value;
    }
    return (struct hp_source_line){files[value >> 32], (uint32_t)value};
}
