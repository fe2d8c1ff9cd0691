__device__ int add(int);
__device__ int twice(int);
extern "C" int start(void);

// Returns what the kernel makes of start(), or minus the runtime's error.
static int launch(void (*kernel)(int *)) {
  int value = start(), *on_gpu = nullptr;
  cudaMalloc(&on_gpu, sizeof value);
  cudaMemcpy(on_gpu, &value, sizeof value, cudaMemcpyHostToDevice);
  kernel<<<1, 1>>>(on_gpu);
  cudaMemcpy(&value, on_gpu, sizeof value, cudaMemcpyDeviceToHost);
  int error = cudaGetLastError();
  return error ? -error : value;
}
