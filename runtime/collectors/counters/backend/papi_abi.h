/* The part of PAPI's interface that hprof uses, so that one build works with any PAPI from 6.0 on
 * and needs none. tests/programs/recording/papi_abi.c compares it with the installed headers. */
#ifndef HP_COLLECTORS_COUNTERS_BACKEND_PAPI_ABI_H
#define HP_COLLECTORS_COUNTERS_BACKEND_PAPI_ABI_H

#define HP_PAPI_VERSION(major, minor) ((major) << 24 | (minor) << 16)

enum {
    HP_PAPI_OK = 0,
    HP_PAPI_EINVAL = -1,
    HP_PAPI_NULL = -1,
    HP_PAPI_FIRST_NATIVE = 0x40000000,
    HP_PAPI_ENUM_EVENTS = 0,
    HP_PAPI_ENUM_FIRST = 1,
};

/* How PAPI_event_info_t begins. Its end differs between versions. */
struct hp_papi_event_info {
    unsigned code;
    char symbol[1024], short_description[64], long_description[1024];
    char room_for_the_rest[64 * 1024];
};

/* How PAPI_component_info_t begins. */
struct hp_papi_component_info {
    char name[128], short_name[64], description[128], versions[3][64];
    union {
        struct {
            char disabled_reason[128];
            int disabled;
        } in_6;
        struct {
            char disabled_reason[1024];
            int disabled;
        } from_7;
    };
};

/* Each is PAPI_ and that name. */
#define HP_PAPI_FUNCTIONS(X)                                                                       \
    X(int, library_init, (int version))                                                            \
    X(int, thread_init, (unsigned long (*identify)(void)))                                         \
    X(int, register_thread, (void))                                                                \
    X(int, event_name_to_code, (const char *name, int *code))                                      \
    X(int, get_event_component, (int code))                                                        \
    X(int, get_event_info, (int code, struct hp_papi_event_info *info))                            \
    X(int, enum_cmp_event, (int *code, int modifier, int component))                               \
    X(int, num_components, (void))                                                                 \
    X(const struct hp_papi_component_info *, get_component_info, (int component))                  \
    X(int, create_eventset, (int *set))                                                            \
    X(int, add_event, (int set, int code))                                                         \
    X(int, cleanup_eventset, (int set))                                                            \
    X(int, destroy_eventset, (int *set))                                                           \
    X(int, start, (int set))                                                                       \
    X(int, read, (int set, long long *values))                                                     \
    X(char *, strerror, (int error))

#endif
