#include "base/composition.h"

#include <stdatomic.h>

uint64_t tile_keys_reserve(int count) {
    static atomic_uint_fast64_t next = 1;
    return atomic_fetch_add(&next, (uint64_t)count);
}
