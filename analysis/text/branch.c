#include "analysis/text/branch.h"

#include "analysis/text/layout.h"

#include <stdlib.h>
#include <string.h>

void hp_branch_extend(struct hp_branch *branch, uint32_t depth, const char *name)
{
    size_t at = depth ? branch->ends.items[depth - 1] : 0;
    branch->text = hp_grow(branch->text, &branch->capacity, at + strlen(name) + 2, 1);
    if (depth)
        branch->text[at++] = ';';
    for (; *name; name++)
        branch->text[at++] = (char)(*name == ';' ? ',' : *name);
    branch->text[at] = 0;
    branch->ends.count = depth;
    *HP_PUSH(branch->ends) = at;
}

void hp_branch_deinit(struct hp_branch *branch)
{
    free(branch->text);
    free(branch->ends.items);
}
