#include <md/system.h>

#include <cmath>

namespace md {

System make_crystal(int cells, double density, double temperature) {
  const double side = std::cbrt(4 / density);
  const Vec basis[] = {{0, 0, 0}, {0.5, 0.5, 0}, {0.5, 0, 0.5}, {0, 0.5, 0.5}};

  // A generator of our own, so that every machine starts from the same state.
  unsigned long long state = 1;
  const auto speed = [&] {
    state = state * 48271 % 2147483647;
    return (state / 2147483647.0 - 0.5) * std::sqrt(12 * temperature); // its variance is the temperature
  };

  System system = {cells * side, {}, {}, 0};
  for (int i = 0; i < cells; ++i)
    for (int j = 0; j < cells; ++j)
      for (int k = 0; k < cells; ++k)
        for (const Vec &b : basis) {
          system.position.push_back({(i + b.x) * side, (j + b.y) * side, (k + b.z) * side});
          system.velocity.push_back({speed(), speed(), speed()});
        }
  return system;
}

} // namespace md
