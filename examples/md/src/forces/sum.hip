#include "device.h"

#include <hipbuild/device.h>

namespace md {

__device__ void add_to_total(double *total, double value) {
#ifdef HIPBUILD_WAVE_SIZE
  constexpr int wave = HIPBUILD_WAVE_SIZE;
#else
  const int wave = warpSize; // not known ahead for a portable target
#endif
  for (int offset = wave / 2; offset > 0; offset /= 2)
    value += __shfl_down(value, offset);
  if (threadIdx.x % wave != 0)
    return;
#ifdef MD_HARDWARE_ATOMIC_ADD
  // One instruction, where atomicAdd is a compare-and-swap loop. It is
  // "unsafe" on fine-grained memory, which hipMalloc's is not.
  unsafeAtomicAdd(total, value);
#else
  atomicAdd(total, value);
#endif
}

} // namespace md
