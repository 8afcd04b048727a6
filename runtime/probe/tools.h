/* Other tools that wrap the C library's functions, such as Darshan. */
#ifndef HP_PROBE_TOOLS_H
#define HP_PROBE_TOOLS_H

#include "runtime/probe/loaded.h"

/* Whether a tool behind libhprof, such as ThreadSanitizer, wraps locks. */
extern bool hp_tool_watches_locks;

/* A tool has to look up the function that it wraps. */
bool hp_tool_looks_up_symbols(const struct hp_dynsym *table);

bool hp_tool_wraps(const struct hp_loaded *object, const char *name);

/* Whether the object, which defines that function of MPI, has a way to pass its calls on. */
bool hp_tool_wraps_mpi(const struct hp_loaded *object, const char *name);

/* Gives libhprof's wrapper a default version, which it otherwise lacks (see versions.h), for each
 * function that a tool wraps too. Returns whether there was any. */
bool hp_tools_join(void);

#endif
