#include "launch.h"

namespace {
__device__ int offset = OFFSET;
__global__ void side_kernel(int *x) { *x = twice(add(*x)) + offset; }
} // namespace

extern "C" int SIDE() { return launch(side_kernel); }
