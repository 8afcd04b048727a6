#include "runtime/probe/shortage.h"

static struct hp_ring *_Atomic first_ring;

void hp_shortage_report_to(struct hp_ring *first)
{
    first_ring = first;
}

void hp_shortage_note(enum hp_shortage shortage)
{
    struct hp_ring *ring = first_ring;
    if (ring)
        ring->shortages |= 1U << shortage;
}

void hp_shortage_lose_event(enum hp_shortage shortage)
{
    struct hp_ring *ring = first_ring;
    hp_shortage_note(shortage);
    if (ring)
        ring->lost_by_process++;
}
