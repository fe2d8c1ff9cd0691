#include "device.h"

namespace md {

constexpr int block_size = 128;

// One thread per atom. A block takes the other atoms through shared memory, a tile at a time.
__global__ void force_kernel(const Vec *position, int count, double box, Vec *force, double *potential) {
  __shared__ Vec tile[block_size];
  const int lane = threadIdx.x;
  const int atom = blockIdx.x * block_size + lane;
  const bool present = atom < count; // the rest only help to load tiles
  const Vec here = position[present ? atom : 0];

  Vec sum = {0, 0, 0};
  double energy = 0;
  for (int first = 0; first < count; first += block_size) {
    if (first + lane < count)
      tile[lane] = position[first + lane];
    __syncthreads();
    for (int k = 0; present && k < block_size && first + k < count; ++k) {
      if (first + k == atom)
        continue;
      const Vec d = separation(here, tile[k], box);
      const Pair pair = lennard_jones(d.x * d.x + d.y * d.y + d.z * d.z);
      sum.x += pair.force_over_distance * d.x;
      sum.y += pair.force_over_distance * d.y;
      sum.z += pair.force_over_distance * d.z;
      energy += pair.energy / 2; // the other atom counts its half
    }
    __syncthreads();
  }
  if (present)
    force[atom] = sum;
  add_to_total(potential, energy);
}

hipError_t compute_forces(const Vec *position, int count, double box, Vec *force, double *potential) {
  if (const hipError_t error = hipMemsetAsync(potential, 0, sizeof *potential, nullptr))
    return error;
  force_kernel<<<(count + block_size - 1) / block_size, block_size>>>(position, count, box, force, potential);
  return hipGetLastError();
}

} // namespace md
