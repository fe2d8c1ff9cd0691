/* What HIP 5's NVIDIA header needs to compile with CUDA 12 and 13, in C and C++. */
#ifndef HIPBUILD_CUDA_PRELUDE_H
#define HIPBUILD_CUDA_PRELUDE_H

/* Functions that CUDA removed are declared and never defined, so that a program
   which really calls one fails to link. */
#ifdef __cplusplus
#define HIPBUILD_REMOVED(name) cudaError_t name(...)
template <class Element, int Dimensions, enum cudaTextureReadMode Mode> struct texture;
#else
#define HIPBUILD_REMOVED(name) cudaError_t name(const void *first, ...)
#endif

struct textureReference;
HIPBUILD_REMOVED(cudaBindTexture);
HIPBUILD_REMOVED(cudaBindTexture2D);
HIPBUILD_REMOVED(cudaBindTextureToArray);
HIPBUILD_REMOVED(cudaGetTextureAlignmentOffset);
HIPBUILD_REMOVED(cudaUnbindTexture);

#if CUDART_VERSION >= 13000
struct cudaLaunchParams;
HIPBUILD_REMOVED(cudaLaunchCooperativeKernelMultiDevice);

static inline int hipbuildAttribute(enum cudaDeviceAttr attribute, int device) {
  int value = 0;
  (void)cudaDeviceGetAttribute(&value, attribute, device);
  return value;
}

static inline struct cudaMemLocation hipbuildLocation(int device) {
  struct cudaMemLocation host = {cudaMemLocationTypeHost, 0};
  struct cudaMemLocation gpu = {cudaMemLocationTypeDevice, device};
  return device == cudaCpuDeviceId ? host : gpu;
}
#endif

#undef HIPBUILD_REMOVED
#endif
