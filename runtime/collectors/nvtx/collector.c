/* NVTX by injection: each library that uses it opens NVTX_INJECTION64_PATH, which is libhprof, and
 * lets it fill in a table of functions. Neither CUPTI nor a GPU is involved. */
#include "runtime/base/map.h"
#include "runtime/base/memory.h"
#include "runtime/collectors/nvtx/nvtx_abi.h"
#include "runtime/collectors/nvtx/regions.h"
#include "runtime/probe/hooks.h"
#include "runtime/probe/probe.h"

#include <pthread.h>
#include <stdlib.h>
#include <wchar.h>

enum {
    TEXT_ROOM = 512,
    NCCL_SCHEMAS = 64
};

/* What a domain's or a registered string's handle points to. They last as long as the process, and
 * one text gives one handle, so that libraries that name the same domain share it. */
struct handle {
    uint32_t number;
    char text[];
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct hp_map handles;

/* Where the size of a message lies in NCCL's payloads. */
static struct {
    uint64_t id, offset;
} nccl_schemas[NCCL_SCHEMAS];
static _Atomic size_t nccl_schema_count;

static const char *or_empty(const char *text)
{
    return text ? text : "";
}

/* UTF-8, whatever the program's locale. */
static const char *narrow(const wchar_t *wide, char text[TEXT_ROOM])
{
    char *at = text;
    for (; wide && *wide && at < text + TEXT_ROOM - 5; wide++) {
        uint32_t code = (uint32_t)*wide <= 0x10ffff ? (uint32_t)*wide : 0xfffd;
        int more = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
        *at++ = (char)((more ? 0xff80 >> more : 0) | code >> (6 * more));
        while (more--)
            *at++ = (char)(0x80 | (code >> (6 * more) & 0x3f));
    }
    *at = '\0';
    return text;
}

#define NARROW(wide) narrow(wide, (char[TEXT_ROOM]){""})

static const struct handle *handle_of(const char *text)
{
    size_t size = strlen(text = or_empty(text)) + 1;
    pthread_mutex_lock(&lock);
    uint64_t *slot = hp_map_insert(&handles, hp_hash_bytes(text, size));
    struct handle *handle = slot ? (struct handle *)(uintptr_t)*slot : NULL;
    if (slot && !handle && (handle = malloc(sizeof *handle + size))) {
        handle->number = (uint32_t)handles.count;
        memcpy(handle->text, text, size);
        *slot = (uintptr_t)handle;
    }
    pthread_mutex_unlock(&lock);
    return handle;
}

static bool is_nccl(const struct handle *domain)
{
    return domain && strcmp(domain->text, "NCCL") == 0;
}

static uint64_t nccl_bytes(const struct handle *domain, const struct hp_nvtx_payload *payload)
{
    uint64_t bytes = 0;
    for (size_t i = 0; i < nccl_schema_count && payload && payload->data && is_nccl(domain); i++)
        if (nccl_schemas[i].id == payload->schema &&
            nccl_schemas[i].offset + sizeof bytes <= payload->size)
            memcpy(&bytes, (const char *)payload->data + nccl_schemas[i].offset, sizeof bytes);
    return bytes;
}

static uint64_t register_schema(const struct handle *domain, const struct hp_nvtx_schema *schema)
{
    enum {
        HAS_ID = 1 << 8
    };
    static _Atomic uint64_t last_id = (uint64_t)1 << 32; /* the program's own ids are lower */
    if (!schema)
        return 0;
    uint64_t id = (schema->field_mask & HAS_ID) && schema->id ? schema->id : ++last_id;
    pthread_mutex_lock(&lock);
    for (size_t i = 0; is_nccl(domain) && i < schema->entry_count; i++) {
        if (nccl_schema_count < NCCL_SCHEMAS &&
            strcasestr(or_empty(schema->entries[i].name), "bytes")) {
            nccl_schemas[nccl_schema_count].id = id;
            nccl_schemas[nccl_schema_count].offset = schema->entries[i].offset;
            nccl_schema_count++;
        }
    }
    pthread_mutex_unlock(&lock);
    return id;
}

static struct hp_nvtx_range *named(struct hp_nvtx_range *region, const struct handle *domain,
                                   const char *name)
{
    region->domain = domain ? domain->number : 0;
    region->domain_name = domain ? domain->text : "";
    region->name = name && *name ? name : "<unnamed>";
    return region;
}

static struct hp_nvtx_range *described(struct hp_nvtx_range *region, const struct handle *domain,
                                       const struct hp_nvtx_event *event, char text[TEXT_ROOM])
{
    int type = event && event->text ? event->text_type : 0;
    if (event && event->payload_type == HP_NVTX_EXTENDED_PAYLOAD)
        region->bytes = nccl_bytes(domain, (const struct hp_nvtx_payload *)event->payload);
    return named(region, domain,
                 type == HP_NVTX_NARROW_TEXT       ? event->text
                 : type == HP_NVTX_WIDE_TEXT       ? narrow(event->text, text)
                 : type == HP_NVTX_REGISTERED_TEXT ? ((const struct handle *)event->text)->text
                                                   : NULL);
}

#define NAMED(domain, name) named(&(struct hp_nvtx_range){0}, domain, name)

/* Marks, starts and pushes each come in the same five forms. `RETURN` is `return` or nothing. */
#define DEFINE_FORMS(type, RETURN, verb)                                                           \
    static type verb##_in_domain(const struct handle *domain, const struct hp_nvtx_event *event)   \
    {                                                                                              \
        char text[TEXT_ROOM];                                                                      \
        RETURN hp_nvtx_##verb(described(&(struct hp_nvtx_range){0}, domain, event, text));         \
    }                                                                                              \
    static type verb##_event(const struct hp_nvtx_event *event)                                    \
    {                                                                                              \
        RETURN verb##_in_domain(NULL, event);                                                      \
    }                                                                                              \
    static type verb##_narrow(const char *name)                                                    \
    {                                                                                              \
        RETURN hp_nvtx_##verb(NAMED(NULL, name));                                                  \
    }                                                                                              \
    static type verb##_wide(const wchar_t *name)                                                   \
    {                                                                                              \
        RETURN verb##_narrow(NARROW(name));                                                        \
    }                                                                                              \
    static type verb##_payload(const struct handle *domain)                                        \
    {                                                                                              \
        RETURN hp_nvtx_##verb(NAMED(domain, NULL));                                                \
    }

DEFINE_FORMS(void, , mark)
DEFINE_FORMS(uint64_t, return, start)
DEFINE_FORMS(int, return, push)

static int pop_in_domain(const struct handle *domain)
{
    return hp_nvtx_pop(domain ? domain->number : 0);
}

static int pop(void)
{
    return pop_in_domain(NULL);
}

static void end_in_domain(const struct handle *domain, uint64_t range)
{
    (void)domain;
    hp_nvtx_end(range);
}

static void name_thread_narrow(uint32_t tid, const char *name)
{
    hp_nvtx_name_thread(tid, or_empty(name));
}

static void name_thread_wide(uint32_t tid, const wchar_t *name)
{
    hp_nvtx_name_thread(tid, NARROW(name));
}

static const struct handle *create_domain_wide(const wchar_t *name)
{
    return handle_of(NARROW(name));
}

static const struct handle *register_narrow(const struct handle *domain, const char *text)
{
    (void)domain;
    return handle_of(text);
}

static const struct handle *register_wide(const struct handle *domain, const wchar_t *text)
{
    return register_narrow(domain, NARROW(text));
}

static uint8_t is_enabled(void)
{
    return 1;
}

/* By NVTX's callback ids. The payload forms ignore their last arguments. */
#define SLOT(function) ((hp_nvtx_function *)(function))

static hp_nvtx_function *const core_slots[] = {
    [1] = SLOT(mark_event),        [2] = SLOT(mark_narrow),  [3] = SLOT(mark_wide),
    [4] = SLOT(start_event),       [5] = SLOT(start_narrow), [6] = SLOT(start_wide),
    [7] = SLOT(hp_nvtx_end),       [8] = SLOT(push_event),   [9] = SLOT(push_narrow),
    [10] = SLOT(push_wide),        [11] = SLOT(pop),         [14] = SLOT(name_thread_narrow),
    [15] = SLOT(name_thread_wide),
};

static hp_nvtx_function *const domain_slots[] = {
    [1] = SLOT(mark_in_domain), [2] = SLOT(start_in_domain), [3] = SLOT(end_in_domain),
    [4] = SLOT(push_in_domain), [5] = SLOT(pop_in_domain),   [10] = SLOT(register_narrow),
    [11] = SLOT(register_wide), [12] = SLOT(handle_of),      [13] = SLOT(create_domain_wide),
};

/* NCCL ends some of its ranges through this table. */
static hp_nvtx_function *const payload_slots[] = {
    [0] = SLOT(register_schema), [2] = SLOT(mark_payload),  [3] = SLOT(push_payload),
    [4] = SLOT(pop_in_domain),   [5] = SLOT(start_payload), [6] = SLOT(end_in_domain),
    [7] = SLOT(is_enabled),
};

static void fill_module(const struct hp_nvtx_callbacks *callbacks, int module,
                        hp_nvtx_function *const *functions, size_t function_count)
{
    hp_nvtx_function ***slots;
    unsigned count;
    if (!callbacks->get_slots(module, &slots, &count))
        return;
    for (size_t id = 0; id < function_count && id < count; id++)
        if (functions[id] && slots[id])
            *slots[id] = functions[id];
}

static bool is_wanted(void)
{
    hp_probe_start();
    return hp_recording && (hp_setup.flags & HP_SETUP_TRACES_NVTX);
}

HP_EXPORT int InitializeInjectionNvtx2(const void *(*get_table)(uint32_t id))
{
    const struct hp_nvtx_callbacks *callbacks = get_table(HP_NVTX_CALLBACKS_TABLE);
    if (!callbacks || !is_wanted())
        return 0;
    fill_module(callbacks, HP_NVTX_CORE_MODULE, core_slots, HP_COUNT_OF(core_slots));
    fill_module(callbacks, HP_NVTX_DOMAIN_MODULE, domain_slots, HP_COUNT_OF(domain_slots));
    return 1;
}

HP_EXPORT int InitializeInjectionNvtxExtension(const struct hp_nvtx_extension *extension)
{
    if (extension->module != HP_NVTX_PAYLOAD_EXTENSION || !extension->segment_count || !is_wanted())
        return 0;
    for (size_t id = 0; id < HP_MIN(HP_COUNT_OF(payload_slots), extension->segments->slot_count);
         id++)
        if (payload_slots[id])
            extension->segments->slots[id] = payload_slots[id];
    return 1;
}

/* NVTX starts it, through the two functions above. */
const struct hp_collector hp_nvtx_collector = {0};
