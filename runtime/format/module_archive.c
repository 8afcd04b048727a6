#include "runtime/format/module_archive.h"

#include "runtime/base/map.h"

#include <ar.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static const uint64_t MAX_MEMBER_BYTES = 9999999999; /* a header has ten digits */

/* A header has no room for a build id, so a member is called by 15 hex digits of a hash. */
static struct ar_hdr header_of(const char *name, uint64_t size)
{
    char text[2 * sizeof(struct ar_hdr)];
    snprintf(text, sizeof text, "%015" PRIx64 "/%-12d%-6d%-6d%-8d%-10" PRIu64 ARFMAG,
             hp_hash_bytes(name, strlen(name)) >> 4, 0, 0, 0, 600, size);
    struct ar_hdr header;
    memcpy(&header, text, sizeof header);
    return header;
}

static const struct hp_archive_member BEFORE_FIRST = {SARMAG, 0};

/* Moves on to the next member. At the end, `member` is left empty where the next
 * one's contents belong. */
static bool read_next(int fd, struct hp_archive_member *member, struct ar_hdr *header)
{
    uint64_t at = member->offset + member->size + member->size % 2;
    *member = (struct hp_archive_member){at + sizeof *header, 0};
    if (pread(fd, header, sizeof *header, (off_t)at) != sizeof *header ||
        memcmp(header->ar_fmag, ARFMAG, sizeof header->ar_fmag) != 0)
        return false;
    char digits[sizeof header->ar_size + 1] = "";
    memcpy(digits, header->ar_size, sizeof header->ar_size);
    member->size = strtoull(digits, NULL, 10) % (MAX_MEMBER_BYTES + 1);
    return true;
}

static bool find(int fd, const struct ar_hdr *wanted, struct hp_archive_member *member)
{
    *member = BEFORE_FIRST;
    for (struct ar_hdr header; read_next(fd, member, &header);)
        if (memcmp(header.ar_name, wanted->ar_name, sizeof header.ar_name) == 0)
            return true;
    return false;
}

bool hp_archive_find(int fd, const char *name, struct hp_archive_member *member)
{
    struct ar_hdr wanted = header_of(name, 0);
    return find(fd, &wanted, member);
}

bool hp_archive_covers(int fd, int other)
{
    struct hp_archive_member member = BEFORE_FIRST;
    for (struct ar_hdr header; read_next(other, &member, &header);)
        if (member.size && !find(fd, &header, &(struct hp_archive_member){0}))
            return false;
    return true;
}

uint64_t hp_archive_append(int fd, const char *name, uint64_t size)
{
    struct hp_archive_member next;
    struct ar_hdr header = header_of(name, size);
    if (size > MAX_MEMBER_BYTES || hp_archive_find(fd, name, &next) ||
        pwrite(fd, ARMAG, SARMAG, 0) != SARMAG ||
        pwrite(fd, &header, sizeof header, (off_t)(next.offset - sizeof header)) != sizeof header ||
        ftruncate(fd, (off_t)(next.offset + size + size % 2)) < 0)
        return 0;
    return next.offset;
}
