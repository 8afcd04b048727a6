/* From a function's name, as people type it, to the function. */
#ifndef HP_ANALYSIS_PROFILE_FUNCTION_LOOKUP_H
#define HP_ANALYSIS_PROFILE_FUNCTION_LOOKUP_H

#include "analysis/profile/call_tree.h"

/* Takes a name with or without parameters, namespaces or template arguments, in any case, or a part
 * of one; `FILE:` or `MODULE:` may come first. Only functions that the chosen ranks ran count.
 * Returns HP_NONE if none fits or several fit equally well, and says what to type instead. */
uint32_t hp_function_lookup(const struct hp_call_tree *tree, const char *typed,
                            struct hp_error *err);

#endif
