__device__ int add(int x) { return x + 1; }
