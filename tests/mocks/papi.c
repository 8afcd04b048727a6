/* A mock of PAPI MAJOR.0 that has one component and counts nothing. The component's description has
 * that version's layout, and REASON says why it is disabled, or is empty. */
#include <string.h>

#ifndef MAJOR
#define MAJOR 6
#define REASON ""
#endif

static struct {
    char name[128], short_name[64], description[128], version[64], support[64], kernel[64];
    char disabled_reason[MAJOR == 6 ? 128 : 1024];
    int disabled;
    unsigned char later_members[2048];
} component = {.name = "perf_event", .disabled_reason = REASON, .disabled = sizeof REASON > 1};

int PAPI_library_init(int version)
{
    /* Whoever takes one of these for `disabled` gets the wrong answer. */
    memset(component.later_members, !component.disabled, sizeof component.later_members);
    return version == MAJOR << 24 ? version : -1;
}

const void *PAPI_get_component_info(int number)
{
    return number == 0 ? &component : NULL;
}

const char *PAPI_strerror(void)
{
    return "the mock cannot do that";
}

#define RETURNS(value, name)                                                                       \
    int PAPI_##name(void)                                                                          \
    {                                                                                              \
        return value;                                                                              \
    }
RETURNS(1, num_components)
RETURNS(0, thread_init)
RETURNS(0, register_thread)
RETURNS(-1, event_name_to_code)
RETURNS(-1, get_event_component)
RETURNS(-1, get_event_info)
RETURNS(-1, enum_cmp_event)
RETURNS(-1, create_eventset)
RETURNS(-1, add_event)
RETURNS(-1, cleanup_eventset)
RETURNS(-1, destroy_eventset)
RETURNS(-1, start)
RETURNS(-1, read)
