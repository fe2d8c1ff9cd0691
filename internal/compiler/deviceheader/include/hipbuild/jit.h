/* Finds and loads the variants of a code-object target. C99 or C++.
 *
 *   hipbuild_jit_request request = {"gemm", "4096", "TILE=32", NULL};
 *   hipbuild_jit_variant variant;
 *   if (hipbuild_jit_load(&request, &variant) != HIPBUILD_JIT_OK) fail(variant.error);
 *   hipModuleGetFunction(&kernel, variant.module, "gemm");
 *
 * Every function here may be called from many threads at once. Only a variant
 * that has to be compiled needs hipbuild: $HIPBUILD, or else on PATH. Names
 * that end in an underscore are private.
 */
#ifndef HIPBUILD_JIT_H
#define HIPBUILD_JIT_H

#include <hip/hip_runtime_api.h>

typedef struct hipbuild_jit_request {
  const char *name;     /* of the target */
  const char *problem;  /* chooses tuned parameters; may be null */
  const char *set;      /* "K=V,K=V", which win over those; may be null */
  const char *code_dir; /* null means $HIPBUILD_CODE_DIR, or else the folder above the program's */
} hipbuild_jit_request;

typedef enum hipbuild_jit_origin {
  HIPBUILD_JIT_PREBUILT,
  HIPBUILD_JIT_LIBRARY, /* an earlier process compiled it */
  HIPBUILD_JIT_COMPILED
} hipbuild_jit_origin;

typedef struct hipbuild_jit_variant {
  hipModule_t module; /* stays loaded; do not unload it */
  hipbuild_jit_origin origin;
  char path[4096];
  char params[1024]; /* all that it was compiled with, as "K=V,K=V", or "-" */
  char error[2048];  /* why there is none; else empty, or why a better one could not be made */
} hipbuild_jit_variant;

typedef enum hipbuild_jit_status {
  HIPBUILD_JIT_OK,
  HIPBUILD_JIT_BAD_REQUEST,
  HIPBUILD_JIT_NOT_FOUND,  /* nothing fits, and nothing could be compiled */
  HIPBUILD_JIT_LOAD_FAILED /* the runtime refused the device or the code */
} hipbuild_jit_status;

/* Loads a variant on the calling thread's current device. A request that has
 * succeeded before is answered from memory, until the process ends. */
static inline hipbuild_jit_status hipbuild_jit_load(const hipbuild_jit_request *request, hipbuild_jit_variant *variant);

/* Finds a variant's file without the GPU runtime, for a device such as
 * "gfx90a:sramecc+:xnack-" with 104 compute units, or "sm_80" with 108. */
static inline hipbuild_jit_status hipbuild_jit_find(const hipbuild_jit_request *request, const char *target_id, int compute_units,
                                                    hipbuild_jit_variant *variant);

/* A parameter of a variant as a number, or 0. A launch must follow this and not
 * the request, since a tuned or prebuilt variant fills in what was not set. */
static inline long hipbuild_jit_param(const hipbuild_jit_variant *variant, const char *name);

#include "jit/modules.h"

#endif
