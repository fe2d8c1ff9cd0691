// Device functions that the kernel calls across files.
#pragma once

#include <md/forces.h>

namespace md {

struct Pair {
  double energy;
  double force_over_distance;
};

__device__ Pair lennard_jones(double distance_squared);

// The shortest way from b to a in a periodic box.
__device__ Vec separation(Vec a, Vec b, double box);

// Adds every thread's value to *total. All threads of a wave must call it.
__device__ void add_to_total(double *total, double value);

} // namespace md
