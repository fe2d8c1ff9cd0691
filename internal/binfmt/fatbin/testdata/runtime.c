// Stands in for the HIP runtime: prints the entries of each plain bundle that is registered.
#include <stdint.h>
#include <stdio.h>
#include <string.h>

void **__hipRegisterFatBinary(const void **wrapper) {
  const char *bundle = wrapper[1], *at = bundle + 32;
  if (memcmp(bundle, "__CLANG_OFFLOAD_BUNDLE__", 24) != 0) {
    printf("%.4s\n", bundle);
    return (void **)wrapper;
  }
  for (uint64_t n = *(const uint64_t *)(bundle + 24); n > 0; n--) {
    uint64_t entry[3]; // offset, size, length of the ID
    memcpy(entry, at, sizeof entry);
    if (entry[1] > 0)
      printf("%.*s=%.3s..%c\n", (int)entry[2], at + 24, bundle + entry[0] + 1, bundle[entry[0] + entry[1] - 1] ? 'x' : '0');
    at += 24 + entry[2];
  }
  return (void **)wrapper;
}

void __hipUnregisterFatBinary(void) {}
void __hipRegisterFunction(void) {}
void __hipRegisterVar(void) {}
void __hipRegisterSurface(void) {}
void __hipRegisterTexture(void) {}
int __hipPushCallConfiguration(void) { return 1; }
int __hipPopCallConfiguration(void) { return 1; }
int hipLaunchKernel(void) { return 0; }
