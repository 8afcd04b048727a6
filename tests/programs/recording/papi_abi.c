/* Compiles only if hprof's description of PAPI agrees with PAPI's own header. */
#include "../../../runtime/collectors/counters/backend/papi_abi.h"

#include <papi.h>
#include <stddef.h>

#define SAME(ours, theirs) _Static_assert((ours) == (theirs), #ours)
#define SAME_PLACE(our_type, ours, their_type, theirs)                                             \
    SAME(offsetof(struct our_type, ours), offsetof(their_type, theirs))

SAME(HP_PAPI_VERSION(PAPI_VERSION_MAJOR(PAPI_VERSION), PAPI_VERSION_MINOR(PAPI_VERSION)),
     PAPI_VER_CURRENT);
SAME(HP_PAPI_OK, PAPI_OK);
SAME(HP_PAPI_EINVAL, PAPI_EINVAL);
SAME(HP_PAPI_NULL, PAPI_NULL);
SAME(HP_PAPI_FIRST_NATIVE, PAPI_NATIVE_MASK);
SAME((int)HP_PAPI_ENUM_EVENTS, PAPI_ENUM_EVENTS);
SAME((int)HP_PAPI_ENUM_FIRST, PAPI_ENUM_FIRST);
SAME(sizeof(struct hp_papi_event_info) >= sizeof(PAPI_event_info_t), 1);
SAME_PLACE(hp_papi_event_info, symbol, PAPI_event_info_t, symbol);
SAME_PLACE(hp_papi_event_info, long_description, PAPI_event_info_t, long_descr);
SAME_PLACE(hp_papi_component_info, name, PAPI_component_info_t, name);
#if PAPI_VERSION_MAJOR(PAPI_VERSION) == 6
SAME_PLACE(hp_papi_component_info, in_6.disabled_reason, PAPI_component_info_t, disabled_reason);
SAME_PLACE(hp_papi_component_info, in_6.disabled, PAPI_component_info_t, disabled);
#else
SAME_PLACE(hp_papi_component_info, from_7.disabled_reason, PAPI_component_info_t, disabled_reason);
SAME_PLACE(hp_papi_component_info, from_7.disabled, PAPI_component_info_t, disabled);
#endif

int main(void)
{
    return 0;
}
