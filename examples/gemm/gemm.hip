// C = A B for square, row-major matrices.
//
// A block of 16 x 16 threads makes a TILE x TILE piece of C, and passes
// DEPTH columns of A and rows of B through shared memory at a time.
#include <hip/hip_runtime.h>
#include <hipbuild/device.h>

constexpr int kSide = 16;
constexpr int kEach = TILE / kSide;
static_assert(TILE > 0 && TILE % kSide == 0, "TILE must be a multiple of 16");
#ifdef HIPBUILD_SHARED_BYTES
static_assert(2 * (TILE + 1) * DEPTH * sizeof(float) <= HIPBUILD_SHARED_BYTES, "the tiles do not fit this GPU's shared memory");
#endif

extern "C" __global__ void __launch_bounds__(kSide* kSide) gemm(int n, const float* a, const float* b, float* c) {
  // The extra column spreads the transposed stores over the banks.
  __shared__ float aTile[DEPTH][TILE + 1], bTile[DEPTH][TILE + 1];
  const int x = threadIdx.x, y = threadIdx.y;
  const int top = blockIdx.y * TILE, left = blockIdx.x * TILE;
  float sums[kEach][kEach] = {};

  for (int start = 0; start < n; start += DEPTH) {
    for (int i = y * kSide + x; i < TILE * DEPTH; i += kSide * kSide) {
      const int aRow = top + i / DEPTH, aColumn = start + i % DEPTH;
      const int bRow = start + i / TILE, bColumn = left + i % TILE;
      aTile[i % DEPTH][i / DEPTH] = aRow < n && aColumn < n ? a[aRow * n + aColumn] : 0.0f;
      bTile[i / TILE][i % TILE] = bRow < n && bColumn < n ? b[bRow * n + bColumn] : 0.0f;
    }
    __syncthreads();
    for (int k = 0; k < DEPTH; k++)
      for (int i = 0; i < kEach; i++)
        for (int j = 0; j < kEach; j++) sums[i][j] += aTile[k][y + i * kSide] * bTile[k][x + j * kSide];
    __syncthreads();
  }

  for (int i = 0; i < kEach; i++)
    for (int j = 0; j < kEach; j++) {
      const int row = top + y + i * kSide, column = left + x + j * kSide;
      if (row < n && column < n) c[row * n + column] = sums[i][j];
    }
}
