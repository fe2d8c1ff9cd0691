#include <hip/hip_runtime.h>

__device__ int add(int x) { return x + 1; }
