/* The part of NVTX 3's binary interface that hprof uses. It is stated here so that regions work in
 * a build without CUDA; the tests check it through programs built with NVIDIA's headers. */
#ifndef HP_COLLECTORS_NVTX_NVTX_ABI_H
#define HP_COLLECTORS_NVTX_NVTX_ABI_H

#include <stddef.h>
#include <stdint.h>

enum {
    HP_NVTX_CALLBACKS_TABLE = 1,
    HP_NVTX_CORE_MODULE = 1,
    HP_NVTX_DOMAIN_MODULE = 5,
    HP_NVTX_PAYLOAD_EXTENSION = 2,

    HP_NVTX_NARROW_TEXT = 1,
    HP_NVTX_WIDE_TEXT = 2,
    HP_NVTX_REGISTERED_TEXT = 3,
};

/* An event's `payload` points to a struct hp_nvtx_payload. */
#define HP_NVTX_EXTENDED_PAYLOAD 0xdfbd0009u

typedef void hp_nvtx_function(void);

struct hp_nvtx_callbacks {
    size_t size;
    int (*get_slots)(int module, hp_nvtx_function ****slots, unsigned *count);
};

struct hp_nvtx_event {
    uint16_t version, size;
    uint32_t category, colour_type, colour;
    uint32_t payload_type, reserved;
    uint64_t payload;
    int32_t text_type;
    const void *text;
};

struct hp_nvtx_extension {
    uint16_t version, size, module, compatibility;
    size_t segment_count;
    struct {
        size_t id, slot_count;
        hp_nvtx_function **slots;
    } * segments;
};

struct hp_nvtx_payload {
    uint64_t schema;
    size_t size;
    const void *data;
};

struct hp_nvtx_schema {
    uint64_t field_mask;
    const char *name;
    uint64_t type, flags;
    const struct hp_nvtx_schema_entry {
        uint64_t flags, type;
        const char *name, *description;
        uint64_t detail, offset;
        const void *semantics, *reserved;
    } * entries;
    size_t entry_count, payload_size, alignment;
    uint64_t id;
};

#endif
