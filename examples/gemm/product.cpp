#include "product.h"

#include <cstdio>
#include <cstdlib>
#include <random>
#include <vector>

namespace {

using Matrix = std::vector<float>;

// Small whole numbers keep every sum exact, in any order.
Matrix randomMatrix(int n, unsigned seed) {
  std::minstd_rand random(seed);
  Matrix m(n * n);
  for (float& value : m) value = static_cast<int>(random() % 9) - 4;
  return m;
}

float* upload(const Matrix& m) {
  void* memory = nullptr;
  require(hipMalloc(&memory, m.size() * sizeof(float)), "hipMalloc");
  require(hipMemcpy(memory, m.data(), m.size() * sizeof(float), hipMemcpyHostToDevice), "hipMemcpy");
  return static_cast<float*>(memory);
}

std::vector<double> times(const Matrix& m, const std::vector<double>& v) {
  std::vector<double> result(v.size());
  for (size_t row = 0; row < v.size(); row++)
    for (size_t column = 0; column < v.size(); column++) result[row] += m[row * v.size() + column] * v[column];
  return result;
}

// Freivalds' check, C v = A (B v), covers every element in n^2 steps.
bool isProduct(const Matrix& a, const Matrix& b, const Matrix& c, int n) {
  std::minstd_rand random(3);
  std::vector<double> v(n);
  for (double& value : v) value = 1 + random() % 1000;
  return times(c, v) == times(a, times(b, v));
}

}  // namespace

void require(hipError_t error, const char* what) {
  if (error == hipSuccess) return;
  std::fprintf(stderr, "%s: %s\n", what, hipGetErrorString(error));
  std::exit(1);
}

int sizeOf(const char* problem) {
  char* end = nullptr;
  const long n = std::strtol(problem, &end, 10);
  if (*end || n < 1 || n > 32768) {
    std::fprintf(stderr, "the problem is a matrix size from 1 to 32768, not \"%s\"\n", problem);
    std::exit(2);
  }
  return static_cast<int>(n);
}

double checkedProduct(hipModule_t module, int tile, int n) {
  hipFunction_t gemm;
  require(hipModuleGetFunction(&gemm, module, "gemm"), "hipModuleGetFunction");
  const Matrix a = randomMatrix(n, 1), b = randomMatrix(n, 2);
  Matrix c(n * n, -1);
  float *deviceA = upload(a), *deviceB = upload(b), *deviceC = upload(c);

  void* arguments[] = {&n, &deviceA, &deviceB, &deviceC};
  const unsigned blocks = (n + tile - 1) / tile;
  const auto launch = [&] { require(hipModuleLaunchKernel(gemm, blocks, blocks, 1, 16, 16, 1, 0, nullptr, arguments, nullptr), "launch"); };
  hipEvent_t start, stop;
  require(hipEventCreate(&start), "hipEventCreate");
  require(hipEventCreate(&stop), "hipEventCreate");
  constexpr int kLaunches = 10;
  launch();
  require(hipEventRecord(start, nullptr), "hipEventRecord");
  for (int i = 0; i < kLaunches; i++) launch();
  require(hipEventRecord(stop, nullptr), "hipEventRecord");
  require(hipEventSynchronize(stop), "gemm");
  float milliseconds = 0;
  require(hipEventElapsedTime(&milliseconds, start, stop), "hipEventElapsedTime");

  require(hipMemcpy(c.data(), deviceC, c.size() * sizeof(float), hipMemcpyDeviceToHost), "hipMemcpy");
  for (float* memory : {deviceA, deviceB, deviceC}) require(hipFree(memory), "hipFree");
  if (!isProduct(a, b, c, n)) {
    std::fprintf(stderr, "the result differs from the CPU's\n");
    std::exit(1);
  }
  return milliseconds / 1e3 / kLaunches;
}
