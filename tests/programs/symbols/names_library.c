/* A static function between two exported ones, which are all that stripping leaves a name. */
#include "../common.h"

NOINLINE void exported_before(void)
{
    SPIN(0.1);
}

static NOINLINE void hidden_function(void)
{
    SPIN(0.15);
    SPIN(0.15);
}

NOINLINE void exported_after(void)
{
    hidden_function();
    exported_before();
}
