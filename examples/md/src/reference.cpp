#include <md/system.h>

#include <cmath>

namespace md {
namespace {

void add_scaled(Vec &to, const Vec &v, double scale) {
  to = {to.x + scale * v.x, to.y + scale * v.y, to.z + scale * v.z};
}

double unshifted_energy(double r) { return 4 * (std::pow(r, -12) - std::pow(r, -6)); }

// Visits each pair once, and sets the system's potential energy.
std::vector<Vec> forces(System &system) {
  const auto nearest = [box = system.box](double d) {
    while (std::abs(d) > box / 2)
      d -= std::copysign(box, d);
    return d;
  };
  const std::vector<Vec> &p = system.position;
  std::vector<Vec> force(p.size(), Vec{0, 0, 0});
  system.potential = 0;
  for (std::size_t i = 0; i < p.size(); ++i)
    for (std::size_t j = 0; j < i; ++j) {
      const Vec d = {nearest(p[i].x - p[j].x), nearest(p[i].y - p[j].y), nearest(p[i].z - p[j].z)};
      const double r = std::sqrt(d.x * d.x + d.y * d.y + d.z * d.z);
      if (r >= cutoff)
        continue;
      const double repulsion = 48 * std::pow(r, -13) - 24 * std::pow(r, -7);
      add_scaled(force[i], d, repulsion / r);
      add_scaled(force[j], d, -repulsion / r);
      system.potential += unshifted_energy(r) - unshifted_energy(cutoff);
    }
  return force;
}

} // namespace

void run_reference(System &system, int steps) {
  std::vector<Vec> force = forces(system);
  for (int step = 0; step < steps; ++step) {
    for (std::size_t i = 0; i < force.size(); ++i) {
      add_scaled(system.velocity[i], force[i], time_step / 2);
      add_scaled(system.position[i], system.velocity[i], time_step);
    }
    force = forces(system);
    for (std::size_t i = 0; i < force.size(); ++i)
      add_scaled(system.velocity[i], force[i], time_step / 2);
  }
}

} // namespace md
