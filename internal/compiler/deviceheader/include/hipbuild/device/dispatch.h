/* Each pass reads one generated file, which no other arch's pass reads: so
 * naming one more GPU rebuilds no device code that exists. */
#if defined(__CUDA_ARCH__)
#define HIPBUILD_QUOTE_(number) #number
#define HIPBUILD_FILE_(number) HIPBUILD_QUOTE_(number)
#include HIPBUILD_FILE_(__CUDA_ARCH__)
#elif defined(__HIP_DEVICE_COMPILE__) && defined(__amdgcn_processor__)
#include __amdgcn_processor__
#elif !defined(__HIP_DEVICE_COMPILE__)
#include "host.h"
#endif

/* A device pass parses host code and emits none, so an empty table serves. */
#ifndef HIPBUILD_DEVICE_ROWS_
#define HIPBUILD_DEVICE_ROWS_
#endif
