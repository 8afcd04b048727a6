/* The list as libhprof has it. launch.c has it for hprof-run. */
#include "runtime/collectors/list.h"

#include "runtime/base/memory.h"
#include "runtime/probe/hooks.h"

#define DECLARE(name) extern const struct hp_collector hp_##name##_collector;
HP_COLLECTORS(DECLARE)

#define ADDRESS(name) &hp_##name##_collector,
const struct hp_collector *const hp_collectors[] = {HP_COLLECTORS(ADDRESS) NULL};

const struct hp_collector *_Atomic hp_started_collectors[HP_COUNT_OF(hp_collectors)];
