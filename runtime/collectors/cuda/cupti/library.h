/* libcupti, opened at run time so that one build serves every release from 12.1 on. */
#ifndef HP_COLLECTORS_CUDA_CUPTI_LIBRARY_H
#define HP_COLLECTORS_CUDA_CUPTI_LIBRARY_H

#include <cupti.h>
#include <stdbool.h>

#define HP_CUPTI_FUNCTIONS(X)                                                                      \
    X(GetVersion)                                                                                  \
    X(GetResultString)                                                                             \
    X(Subscribe)                                                                                   \
    X(Unsubscribe)                                                                                 \
    X(EnableDomain)                                                                                \
    X(EnableCallback)                                                                              \
    X(ActivityRegisterCallbacks)                                                                   \
    X(ActivityEnable)                                                                              \
    X(ActivityDisable)                                                                             \
    X(ActivityConfigureUnifiedMemoryCounter)                                                       \
    X(ActivityFlushAll)                                                                            \
    X(ActivityGetNextRecord)                                                                       \
    X(ActivityGetNumDroppedRecords)

struct hp_cupti {
/* NOLINTNEXTLINE(bugprone-macro-parentheses) */
#define HP_CUPTI_FIELD(name) __typeof__(&cupti##name) name;
    HP_CUPTI_FUNCTIONS(HP_CUPTI_FIELD)
#undef HP_CUPTI_FIELD
    void *library;
    uint32_t version; /* CUPTI_API_VERSION of the library */
    CUpti_SubscriberHandle subscriber;
};

extern struct hp_cupti hp_cupti;

/* Finds a libcupti that works with this driver, fills in `hp_cupti` and subscribes `callback`, if
 * it is not NULL. On failure it returns false, with the cause and the fix in `problem`. */
bool hp_cupti_subscribe(CUpti_CallbackFunc callback, char *problem, size_t room);

/* From the driver that the program has loaded; NULL if there is none. */
void *hp_driver_function(const char *name);

/* A static string, such as "CUPTI_ERROR_UNKNOWN". */
const char *hp_cupti_describe(CUptiResult result);

#endif
