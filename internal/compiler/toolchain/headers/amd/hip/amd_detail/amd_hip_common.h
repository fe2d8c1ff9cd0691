// HIP 5 and its rocPRIM read the wave size from a macro that clang 22 no longer defines.
#pragma once
#pragma clang system_header

#if defined(__HIP__) && !defined(__AMDGCN_WAVEFRONT_SIZE)
#if defined(__GFX10__) || defined(__GFX11__) || defined(__GFX12__) || defined(__GFX13__)
#define __AMDGCN_WAVEFRONT_SIZE 32
#else
#define __AMDGCN_WAVEFRONT_SIZE 64
#endif
#endif

#include_next <hip/amd_detail/amd_hip_common.h>
