// HIP 5's hrcp() and h2rcp() call helpers that clang's own headers have since dropped.
#pragma once
#pragma clang system_header

#if __CLANG_HIP_RUNTIME_WRAPPER_INCLUDED__ && __clang_major__ >= 20
typedef _Float16 __hipbuild_half2 __attribute__((ext_vector_type(2)));

__attribute__((device)) inline __hipbuild_half2 __hipbuild_rcp_half2(__hipbuild_half2 value) {
  return __hipbuild_half2{__builtin_amdgcn_rcph(value.x), __builtin_amdgcn_rcph(value.y)};
}

#define __llvm_amdgcn_rcp_f16 __builtin_amdgcn_rcph
#define __llvm_amdgcn_rcp_2f16 __hipbuild_rcp_half2
#endif

#include_next <hip/amd_detail/amd_hip_fp16.h>
