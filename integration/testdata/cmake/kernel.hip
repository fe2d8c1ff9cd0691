#include <hip/hip_runtime.h>

__device__ int add(int);
__device__ int twice(int);

extern "C" __global__ void twelve(int* x) { *x = twice(add(*x)); }

int compute(int x) {
  int* on_gpu;
  if (hipMalloc((void**)&on_gpu, sizeof x) != hipSuccess) return -1;
  (void)hipMemcpy(on_gpu, &x, sizeof x, hipMemcpyHostToDevice);
  twelve<<<1, 1>>>(on_gpu);
  (void)hipMemcpy(&x, on_gpu, sizeof x, hipMemcpyDeviceToHost);
  return x;
}
