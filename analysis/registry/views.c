#include "analysis/registry/views.h"

#include <ctype.h>

#define ADDRESS_OF(view) &(view),
const struct hp_view *const hp_views[] = {HP_VIEWS(ADDRESS_OF) NULL};

static bool spells(const char *typed, const char *name)
{
    for (; *typed; typed++, name++)
        if ((*typed == '_' ? '-' : tolower((unsigned char)*typed)) != *name)
            return false;
    return !*name;
}

const struct hp_view *hp_view_find(const char *name)
{
    for (size_t i = 0; hp_views[i]; i++)
        if (spells(name, hp_views[i]->name))
            return hp_views[i];
    return NULL;
}
