#include <stdio.h>

extern "C" int left(), right();

int main() { printf("%d %d\n", left(), right()); }
