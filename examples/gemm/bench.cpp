// The benchmark that `hipbuild tune` runs: checks one variant, and prints its time in seconds.
#include <cstdio>
#include <cstdlib>

#include "product.h"

static const char* variable(const char* name) {
  if (const char* value = std::getenv(name)) return value;
  std::fprintf(stderr, "%s is not set; run this through `hipbuild tune gemm --problem SIZE`\n", name);
  std::exit(2);
}

int main() {
  const int n = sizeOf(variable("HIPBUILD_PROBLEM"));
  const int tile = std::atoi(variable("HIPBUILD_PARAM_TILE"));
  hipModule_t module;
  require(hipFree(nullptr), "starting the GPU");
  require(hipModuleLoad(&module, variable("HIPBUILD_CODE_OBJECT")), "hipModuleLoad");
  std::printf("%g\n", checkedProduct(module, tile, n));
}
