/* hprof's own code calls the C library directly. It runs in signal handlers, on threads that a
 * sanitizer has not set up yet, and on memory that a sanitizer has not seen written. So it must not
 * reach a sanitizer's version of a function, the program's, or libhprof's own wrapper. What other
 * preloaded libraries define stays in force. */
#ifndef HP_PROBE_OWN_IMPORTS_H
#define HP_PROBE_OWN_IMPORTS_H

#include "runtime/probe/relink.h"

/* Whether this is one of hprof's libraries, and the rule is for it. */
bool hp_own_imports_apply(const struct hp_loaded *object);

/* What a reference of such a library should hold. They are all bound at once. */
void *hp_own_imports_correct(const struct hp_reference *reference);

#endif
