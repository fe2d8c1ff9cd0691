// The simulated system, in Lennard-Jones units: mass, sigma and epsilon are 1.
#pragma once

#include <vector>

namespace md {

constexpr double cutoff = 2.5; // the potential is shifted to be zero here
constexpr double time_step = 0.005;

struct Vec {
  double x, y, z;
};

struct System {
  double box; // the side of the periodic cube
  std::vector<Vec> position, velocity;
  double potential; // of all atoms, set by a run
};

// A face-centred cubic crystal of cells x cells x cells, with random velocities.
System make_crystal(int cells, double density, double temperature);

// Advances the system on the CPU, with code that shares nothing with the GPU's.
void run_reference(System &system, int steps);

} // namespace md
