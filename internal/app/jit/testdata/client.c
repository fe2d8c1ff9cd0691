/* Drives <hipbuild/jit.h> against a stand-in for the HIP runtime, which needs no GPU.
 *
 *   client find TARGET-ID COMPUTE-UNITS PROBLEM SET
 *   client load TARGET-ID MULTIPROCESSORS PROBLEM SET   from 16 threads, on 2 devices
 */
#include <stdio.h> /* first, so that the header cannot choose the feature macros */

#include <hipbuild/jit.h>

static char **args;
static int loads;
static __thread int current_device;

hipError_t hipGetDevice(int *device) { return *device = current_device, hipSuccess; }

hipError_t hipGetDeviceProperties(hipDeviceProp_t *properties, int device) {
  (void)device;
  snprintf(properties->gcnArchName, sizeof properties->gcnArchName, "%s", args[2]);
  properties->multiProcessorCount = atoi(args[3]);
  return hipSuccess;
}

hipError_t hipModuleLoad(hipModule_t *module, const char *path) {
  struct stat info;
  if (stat(path, &info) || info.st_size == 0) return hipErrorInvalidImage;
  *module = (hipModule_t)(intptr_t)__atomic_add_fetch(&loads, 1, __ATOMIC_SEQ_CST);
  return hipSuccess;
}

const char *hipGetErrorString(hipError_t error) { return error == hipErrorInvalidImage ? "invalid image" : "other"; }

enum { THREADS = 16 };
static hipbuild_jit_variant variants[THREADS];
static hipbuild_jit_status statuses[THREADS];

static void *load(void *number) {
  intptr_t i = (intptr_t)number;
  /* Two requests that differ and mean the same. */
  hipbuild_jit_request request = {"k", args[4], args[5], i % 4 < 2 ? NULL : getenv("HIPBUILD_CODE_DIR")};
  current_device = (int)(i % 2);
  for (int again = 0; again < 3; again++) statuses[i] = hipbuild_jit_load(&request, &variants[i]);
  return NULL;
}

int main(int argc, char **argv) {
  if (argc != 6) return 2;
  args = argv;
  if (!strcmp(argv[1], "find")) {
    hipbuild_jit_request request = {"k", argv[4], argv[5], NULL};
    for (int again = 0; again < 2; again++) statuses[0] = hipbuild_jit_find(&request, argv[2], atoi(argv[3]), &variants[0]);
  } else {
    pthread_t threads[THREADS];
    for (intptr_t i = 0; i < THREADS; i++) pthread_create(&threads[i], NULL, load, (void *)i);
    for (int i = 0; i < THREADS; i++) pthread_join(threads[i], NULL);
    for (int i = 0; i < THREADS; i++)
      if (statuses[i] != statuses[0] || variants[i].module != variants[i % 2].module) return 3;
    printf("%d loads, TILE %ld\n", loads, hipbuild_jit_param(&variants[0], "TILE"));
  }
  if (statuses[0] == HIPBUILD_JIT_OK)
    printf("%s %s\n", variants[0].path, variants[0].params);
  else
    printf("status %d: %s\n", (int)statuses[0], variants[0].error);
  return 0;
}
