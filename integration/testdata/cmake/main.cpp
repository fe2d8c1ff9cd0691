#include <cstdio>

int compute(int);

int main(int argc, char**) {
  if (argc > 1) return std::puts("started") < 0;
  std::printf("%d\n", compute(5));
}
