/* A deflate encoder for the shuffled rows of a tight loop, where libdeflate would cost as much as
 * making them. Such planes are either noise, which is stored as it is, or repeat with the loop's
 * period, so there is nothing to search for. The result is about twice as large. */
#ifndef HP_FORMAT_QUICK_DEFLATE_H
#define HP_FORMAT_QUICK_DEFLATE_H

#include <stddef.h>
#include <stdint.h>

enum {
    HP_QUICK_MAX_PLANE_BYTES = 32768
};

/* The room that the result may need. */
static inline size_t hp_quick_deflate_bound(size_t plane_size, size_t planes)
{
    return (plane_size + plane_size / 8 + 16) * planes + 32;
}

/* The short period with which the middle of a plane repeats, or 0. */
size_t hp_quick_deflate_period(const uint8_t *plane, size_t size);

/* Writes a zlib stream, and returns its size. `plane_size` is a multiple of 8, and no more than the
 * limit above. Any period from 1 on gives a correct result, and the right one a small one. */
size_t hp_quick_deflate(const uint8_t *bytes, size_t plane_size, size_t planes, size_t period,
                        uint8_t *out);

/* The same for bytes that are mostly padding, which always succeeds. `size` is a multiple of 8. */
size_t hp_quick_deflate_sparse(const uint8_t *bytes, size_t size, uint8_t *out);

#endif
