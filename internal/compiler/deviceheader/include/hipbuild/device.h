/* Facts about the GPUs that hipbuild builds for.
 *
 * The device pass of a native arch has these macros, each the smallest among
 * the named GPUs of that arch:
 *
 *   HIPBUILD_COMPUTE_UNITS   compute units, or SMs
 *   HIPBUILD_CHIPLETS        compute dies
 *   HIPBUILD_WAVE_SIZE       threads in a wave, or warp
 *   HIPBUILD_SHARED_BYTES    shared memory that a block can declare
 *
 * A value that is not known is left undefined: all four are in a host pass,
 * which parses kernels too, and in the pass of a portable target.
 */
#ifndef HIPBUILD_DEVICE_H
#define HIPBUILD_DEVICE_H

/* A figure that is not known is 0. */
typedef struct hipbuild_device {
  const char *name;
  const char *arch;
  int compute_units;
  int chiplets;
  int wave_size;
  int shared_bytes;
} hipbuild_device;

#include "device/dispatch.h"

/* For host code: the named GPUs of this vendor, then an entry whose name is null. */
static inline const hipbuild_device *hipbuild_devices(void) {
  static const hipbuild_device table[] = {HIPBUILD_DEVICE_ROWS_{0, 0, 0, 0, 0, 0}};
  return table;
}

static inline int hipbuild_device_count(void) {
  int count = 0;
  while (hipbuild_devices()[count].name) count++;
  return count;
}

#endif
