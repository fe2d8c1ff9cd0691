// Multiplies two matrices with the variant of gemm that fits this GPU best.
#include <hipbuild/jit.h>

#include <chrono>
#include <cstdio>

#include "product.h"

// Returns the milliseconds that it took.
static double load(const hipbuild_jit_request& request, hipbuild_jit_variant& variant) {
  const auto start = std::chrono::steady_clock::now();
  if (hipbuild_jit_load(&request, &variant) != HIPBUILD_JIT_OK) {
    std::fprintf(stderr, "%s\n", variant.error);
    std::exit(1);
  }
  return std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start).count();
}

int main(int argc, char** argv) {
  if (argc < 2 || argc > 3) {
    std::fprintf(stderr, "usage: multiply SIZE [TILE=N,DEPTH=N]\n");
    return 2;
  }
  const int n = sizeOf(argv[1]);
  require(hipFree(nullptr), "starting the GPU");  // so that the times below leave it out

  const hipbuild_jit_request request = {"gemm", argv[1], argv[2], nullptr};
  hipbuild_jit_variant variant;
  const double first = load(request, variant), second = load(request, variant);
  const char* origins[] = {"prebuilt", "from the JIT library", "compiled now"};
  std::printf("%s, %s: loaded in %.3f ms, and again in %.4f ms\n", variant.params, origins[variant.origin], first, second);

  const double seconds = checkedProduct(variant.module, hipbuild_jit_param(&variant, "TILE"), n);
  std::printf("%d x %d agrees with the CPU: %.3f ms, %.1f TFLOP/s\n", n, n, seconds * 1e3, 2e-12 * n * n * n / seconds);
}
