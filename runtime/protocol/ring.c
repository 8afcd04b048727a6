#include "runtime/protocol/ring.h"

struct hp_ring *hp_ring_after(struct hp_ring *ring)
{
    return (struct hp_ring *)((char *)ring + HP_RING_BYTES);
}

struct hp_ring_buffer hp_ring_small_buffer(struct hp_ring *ring)
{
    return (struct hp_ring_buffer){(char *)ring + HP_RING_HEADER_BYTES, HP_RING_SMALL_CAPACITY};
}
