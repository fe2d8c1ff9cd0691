#include <hip/hip_runtime.h>

__device__ int twice(int x) { return x * 2; }
