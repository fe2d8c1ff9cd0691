#include <stdio.h>
#include "launch.h"

extern "C" __global__ void compute(int *x) { *x = twice(add(*x)); }

int main() { printf("%d\n", launch(compute)); }
