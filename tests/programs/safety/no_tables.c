/* To be compiled without unwind tables. */
#include "../common.h"

NOINLINE void without_tables(void (*callback)(void))
{
    ARITHMETIC(20000);
    callback();
    ARITHMETIC(1);
}
