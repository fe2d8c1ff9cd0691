// One kernel of each linkage, for both vendors. HIP's headers cost a second a
// pass, so the little that clang needs of them is declared here.
#ifdef __HIP__
#define __global__ __attribute__((global))
#define __device__ __attribute__((device))
#define __shared__ __attribute__((shared))
struct dim3 {
  unsigned x, y, z;
  dim3(unsigned x = 1, unsigned y = 1, unsigned z = 1) : x(x), y(y), z(z) {}
};
extern "C" int __hipPushCallConfiguration(dim3, dim3, unsigned long = 0, void * = 0);
extern "C" int hipLaunchKernel(const void *, dim3, dim3, void **, unsigned long, void *);
#endif

__device__ int bias;

namespace v2 {
__global__ void scale(int *p) {
  __shared__ volatile int tile[96];
  volatile int stack[50];
  tile[p[0]] = stack[p[1]] = bias;
  *p = tile[p[2]] + stack[p[3]];
}
}  // namespace v2

static __global__ void hidden(int *p) { *p *= 3; }
extern "C" __global__ void plain(int *p) { *p *= 4; }
template <class T> __global__ void generic(T *p) { *p *= 5; }

#ifdef EXTRA
__global__ void extra(int *p) { *p = 6; }
#endif

#ifndef ENTRY
#define ENTRY main
#endif

int ENTRY() {
  hidden<<<1, 1>>>(nullptr);
  plain<<<1, 1>>>(nullptr);
  generic<long><<<1, 1>>>(nullptr);
  return 0;
}
