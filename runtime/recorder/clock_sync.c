#include "runtime/recorder/clock_sync.h"

void hp_clock_sync_update(struct hp_recorder *recorder)
{
    (void)recorder;
}

void hp_clock_sync_finish(struct hp_recorder *recorder)
{
    (void)recorder;
}
