#include "runtime/collectors/counters/backend/sde.h"

#include "runtime/collectors/counters/backend/names.h"

#include <dlfcn.h>
#include <string.h>

/* libsde's interface for tools, which PAPI's component uses too. */
static struct {
    int (*name_to_code)(const char *name, uint32_t *id);
    const char *(*get_event_name)(int id);
    int (*is_simple_counter)(uint32_t id);
    int (*set_counter_overflow)(uint32_t id, int threshold);
} sde;

bool hp_sde_find(const char *name, uint32_t *id)
{
    sde.name_to_code = dlsym(RTLD_DEFAULT, "sde_ti_name_to_code");
    sde.get_event_name = dlsym(RTLD_DEFAULT, "sde_ti_get_event_name");
    sde.is_simple_counter = dlsym(RTLD_DEFAULT, "sde_ti_is_simple_counter");
    sde.set_counter_overflow = dlsym(RTLD_DEFAULT, "sde_ti_set_counter_overflow");
    return sde.name_to_code && sde.get_event_name && sde.is_simple_counter &&
           sde.set_counter_overflow && sde.name_to_code(name + strlen(HP_SDE_PREFIX), id) == 0;
}

uintptr_t hp_sde_code(void)
{
    return (uintptr_t)sde.name_to_code;
}

bool hp_sde_exists(uint32_t id)
{
    return sde.get_event_name((int)id);
}

/* A negative threshold changes nothing, and is accepted only for a counter that libsde created. */
bool hp_sde_is_plain(uint32_t id)
{
    return sde.is_simple_counter(id) || sde.set_counter_overflow(id, -1) == 0;
}
