/* From the linker's names to the programmer's. For one thread at a time. */
#ifndef HP_MERGE_SYMBOLS_DEMANGLE_H
#define HP_MERGE_SYMBOLS_DEMANGLE_H

#include <stdbool.h>

/* Sets the name without parameters and the one with them, both for the caller to free. A name
 * that is not mangled stays as it is; `fortran` says that a trailing underscore is mangling. */
void hp_demangle(const char *mangled, bool fortran, char **name, char **full_name);

#endif
