#pragma once

#include <hip/hip_runtime_api.h>

// Ends the program with a message unless a HIP call succeeded.
void require(hipError_t error, const char* what);

// Reads the size of the matrices from a problem's name, or ends the program.
int sizeOf(const char* problem);

// Multiplies two n x n matrices with a variant of gemm, and returns the seconds
// that one launch takes. It ends the program if the CPU gets another result.
double checkedProduct(hipModule_t module, int tile, int n);
