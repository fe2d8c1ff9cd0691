#pragma once

#include <hip/hip_runtime.h>

#include <md/system.h>

namespace md {

// Queues the computation of each atom's force, and of the total potential energy.
// The pointers are to memory from hipMalloc.
hipError_t compute_forces(const Vec *position, int count, double box, Vec *force, double *potential);

} // namespace md
