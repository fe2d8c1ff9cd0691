/* Part of <hipbuild/jit.h>: loads each variant once per device, and keeps it. */
#include <pthread.h>

#include "find.h"

/* What is known of a request or of a file, on one device. Entries are never freed. */
typedef struct hipbuild_entry_ {
  struct hipbuild_entry_ *next;
  int device;
  char *key;
  pthread_mutex_t lock; /* guards the rest; held while compiling, which holds up no other entry */
  int is_loaded;
  hipbuild_jit_variant variant;
} hipbuild_entry_;

#ifdef __cplusplus
extern "C" {
#endif
/* Weak, so that all sources of a program share them. The digit changes with hipbuild_entry_. */
__attribute__((weak)) pthread_mutex_t hipbuild_jit_lock_1_ = PTHREAD_MUTEX_INITIALIZER;
__attribute__((weak)) hipbuild_entry_ *hipbuild_jit_entries_1_;
#ifdef __cplusplus
}
#endif

/* Returns the entry for a key, locked; or null, if there is no memory for a new one. */
static inline hipbuild_entry_ *hipbuild_lock_entry_(int device, const char *key) {
  pthread_mutex_lock(&hipbuild_jit_lock_1_);
  hipbuild_entry_ *entry = hipbuild_jit_entries_1_;
  while (entry && (entry->device != device || strcmp(entry->key, key))) entry = entry->next;
  if (!entry && (entry = (hipbuild_entry_ *)calloc(1, sizeof *entry + strlen(key) + 1))) {
    entry->device = device;
    entry->key = strcpy((char *)(entry + 1), key);
    pthread_mutex_init(&entry->lock, NULL);
    entry->next = hipbuild_jit_entries_1_;
    hipbuild_jit_entries_1_ = entry;
  }
  pthread_mutex_unlock(&hipbuild_jit_lock_1_);
  if (entry) pthread_mutex_lock(&entry->lock);
  return entry;
}

static inline hipbuild_jit_status hipbuild_runtime_failed_(hipbuild_jit_variant *variant, const char *call, hipError_t error) {
  HIPBUILD_FORMAT_(variant->error, "%s(%s) failed: %s", call, variant->path, hipGetErrorString(error));
  return HIPBUILD_JIT_LOAD_FAILED;
}

static inline hipbuild_jit_status hipbuild_find_for_(int device, const hipbuild_jit_request *request, hipbuild_jit_variant *variant) {
  char target_id[256];
  int units = 0;
#if defined(__HIP_PLATFORM_NVIDIA__) || defined(__HIP_PLATFORM_NVCC__)
  int major = 0, minor = 0;
  hipError_t error = hipFree(NULL); /* makes the context that a module is loaded into */
  if (error == hipSuccess) error = hipDeviceGetAttribute(&major, hipDeviceAttributeComputeCapabilityMajor, device);
  if (error == hipSuccess) error = hipDeviceGetAttribute(&minor, hipDeviceAttributeComputeCapabilityMinor, device);
  if (error == hipSuccess) error = hipDeviceGetAttribute(&units, hipDeviceAttributeMultiprocessorCount, device);
  if (error != hipSuccess) return hipbuild_runtime_failed_(variant, "hipDeviceGetAttribute", error);
  HIPBUILD_FORMAT_(target_id, "sm_%d%d", major, minor);
#else
  hipDeviceProp_t properties;
  hipError_t error = hipGetDeviceProperties(&properties, device);
  if (error != hipSuccess) return hipbuild_runtime_failed_(variant, "hipGetDeviceProperties", error);
  HIPBUILD_FORMAT_(target_id, "%s", properties.gcnArchName);
  /* On RDNA, gfx10 to gfx120x, HIP counts pairs of compute units. */
  const char *pairing = getenv("GPU_ENABLE_WGP_MODE");
  int is_rdna = !strncmp(target_id, "gfx10", 5) || !strncmp(target_id, "gfx11", 5) || !strncmp(target_id, "gfx120", 6);
  int counts_pairs = is_rdna && (!pairing || !strcmp(pairing, "true") || atoi(pairing));
  units = properties.multiProcessorCount * (counts_pairs ? 2 : 1);
#endif
  return hipbuild_jit_find(request, target_id, units, variant);
}

/* Several requests can lead to one file. */
static inline hipbuild_jit_status hipbuild_load_file_(int device, hipbuild_jit_variant *variant) {
  hipbuild_entry_ *file = hipbuild_lock_entry_(device, variant->path);
  if (!file) return hipbuild_runtime_failed_(variant, "calloc", hipErrorOutOfMemory);
  hipError_t error = file->is_loaded ? hipSuccess : hipModuleLoad(&file->variant.module, variant->path);
  file->is_loaded = error == hipSuccess;
  if (file->is_loaded) variant->module = file->variant.module;
  pthread_mutex_unlock(&file->lock);
  return error == hipSuccess ? HIPBUILD_JIT_OK : hipbuild_runtime_failed_(variant, "hipModuleLoad", error);
}

static inline hipbuild_jit_status hipbuild_jit_load(const hipbuild_jit_request *request, hipbuild_jit_variant *variant) {
  if (!hipbuild_begin_(request, variant)) return HIPBUILD_JIT_BAD_REQUEST;
  int device = 0;
  hipError_t error = hipGetDevice(&device);
  if (error != hipSuccess) return hipbuild_runtime_failed_(variant, "hipGetDevice", error);

  /* With its lengths in front, no two requests give one key. */
  char key[8192];
  const char *problem = hipbuild_or_empty_(request->problem), *set = hipbuild_or_empty_(request->set);
  if (!HIPBUILD_FORMAT_(key, "\n%zu %zu %zu %s%s%s%s", strlen(request->name), strlen(problem), strlen(set), request->name, problem, set,
                        hipbuild_or_empty_(request->code_dir))) {
    HIPBUILD_FORMAT_(variant->error, "the request is too long");
    return HIPBUILD_JIT_BAD_REQUEST;
  }
  hipbuild_entry_ *entry = hipbuild_lock_entry_(device, key);
  if (!entry) return hipbuild_runtime_failed_(variant, "calloc", hipErrorOutOfMemory);
  hipbuild_jit_status status = HIPBUILD_JIT_OK;
  if (!entry->is_loaded) {
    hipbuild_begin_(request, &entry->variant);
    status = hipbuild_find_for_(device, request, &entry->variant);
    if (status == HIPBUILD_JIT_OK) status = hipbuild_load_file_(device, &entry->variant);
    entry->is_loaded = status == HIPBUILD_JIT_OK;
  }
  *variant = entry->variant;
  pthread_mutex_unlock(&entry->lock);
  return status;
}
