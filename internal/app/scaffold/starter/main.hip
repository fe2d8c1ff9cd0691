#include <hip/hip_runtime.h>

#include <cstdio>
#include <cstdlib>
#include <vector>

static void check(hipError_t error) {
  if (error != hipSuccess) {
    std::fprintf(stderr, "HIP error: %s\n", hipGetErrorString(error));
    std::exit(1);
  }
}

__global__ void square(int* values, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) values[i] = i * i;
}

int main() {
  const int n = 1000, block = 256;
  int* values;
  check(hipMalloc(reinterpret_cast<void**>(&values), n * sizeof(int)));
  square<<<(n + block - 1) / block, block>>>(values, n);
  check(hipGetLastError());

  std::vector<int> result(n);
  check(hipMemcpy(result.data(), values, n * sizeof(int), hipMemcpyDeviceToHost));
  check(hipFree(values));
  std::printf("12 squared is %d\n", result[12]);
  return result[12] == 144 ? 0 : 1;
}
