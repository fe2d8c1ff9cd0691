#include "device.h"

namespace md {

__device__ Pair lennard_jones(double distance_squared) {
  constexpr double cutoff6 = cutoff * cutoff * cutoff * cutoff * cutoff * cutoff;
  constexpr double shift = 4 / cutoff6 * (1 / cutoff6 - 1);
  if (distance_squared >= cutoff * cutoff)
    return {0, 0};
  const double inverse2 = 1 / distance_squared;
  const double inverse6 = inverse2 * inverse2 * inverse2;
  return {4 * inverse6 * (inverse6 - 1) - shift, 24 * inverse6 * (2 * inverse6 - 1) * inverse2};
}

__device__ Vec separation(Vec a, Vec b, double box) {
  const auto nearest = [box](double d) { return d - box * rint(d / box); };
  return {nearest(a.x - b.x), nearest(a.y - b.y), nearest(a.z - b.z)};
}

} // namespace md
