// HIP 5's __syncthreads() and __threadfence() call a function that newer device
// libraries lack, and that SPIR-V has no library for.
#pragma once
#pragma clang system_header

#include_next <hip/amd_detail/device_library_decls.h>

// The builtin takes only constants, hence a branch for each order and scope.
#define HIPBUILD_FENCE(scope)                                                 \
  switch (order) {                                                            \
  case __ATOMIC_ACQUIRE: __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, scope); break; \
  case __ATOMIC_RELEASE: __builtin_amdgcn_fence(__ATOMIC_RELEASE, scope); break; \
  case __ATOMIC_ACQ_REL: __builtin_amdgcn_fence(__ATOMIC_ACQ_REL, scope); break; \
  case __ATOMIC_SEQ_CST: __builtin_amdgcn_fence(__ATOMIC_SEQ_CST, scope); break; \
  default: break;                                                             \
  }

extern "C" __device__ inline __attribute__((always_inline)) void
__atomic_work_item_fence(__cl_mem_fence_flags, __memory_order order, __memory_scope scope) {
  switch (scope) {
  case __memory_scope_sub_group: HIPBUILD_FENCE("wavefront") break;
  case __memory_scope_work_group: HIPBUILD_FENCE("workgroup") break;
  case __memory_scope_device: HIPBUILD_FENCE("agent") break;
  case __memory_scope_all_svm_devices: HIPBUILD_FENCE("") break;
  default: break;
  }
}

#undef HIPBUILD_FENCE
