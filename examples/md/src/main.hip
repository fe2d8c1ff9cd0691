// Runs a Lennard-Jones system on the GPU, and checks the result against the CPU's.
#include <md/forces.h>

#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <cstring>

namespace {

using md::System;
using md::Vec;

constexpr int steps = 100;
constexpr double tolerance = 1e-8; // GPU against CPU, which sum in different orders
constexpr double most_drift = 5e-3; // in the total energy per atom

void check(hipError_t error) {
  if (error != hipSuccess) {
    std::fprintf(stderr, "md: %s\n", hipGetErrorString(error));
    std::exit(1);
  }
}

template <class T> struct DeviceArray {
  explicit DeviceArray(const std::vector<T> &from) : bytes(from.size() * sizeof(T)) {
    check(hipMalloc(reinterpret_cast<void **>(&data), bytes));
    check(hipMemcpy(data, from.data(), bytes, hipMemcpyHostToDevice));
  }
  DeviceArray(const DeviceArray &) = delete;
  ~DeviceArray() { check(hipFree(data)); }
  void copy_to(T *to) const { check(hipMemcpy(to, data, bytes, hipMemcpyDeviceToHost)); }

  T *data = nullptr;
  std::size_t bytes;
};

double total_energy_per_atom(const System &system) {
  double energy = system.potential;
  for (const Vec &v : system.velocity)
    energy += (v.x * v.x + v.y * v.y + v.z * v.z) / 2;
  return energy / system.position.size();
}

void report(const char *name, const System &system) {
  std::printf("%-5s potential %.9f, total %.9f per atom\n", name, system.potential / system.position.size(),
              total_energy_per_atom(system));
}

// The root of the summed squares, so that one NaN shows.
double distance(const std::vector<Vec> &a, const std::vector<Vec> &b) {
  double sum = 0;
  for (std::size_t i = 0; i < a.size(); ++i)
    sum += std::pow(a[i].x - b[i].x, 2) + std::pow(a[i].y - b[i].y, 2) + std::pow(a[i].z - b[i].z, 2);
  return std::sqrt(sum);
}

} // namespace

__global__ void advance_kernel(Vec *value, const Vec *rate, double time, int count) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < count)
    value[i] = {value[i].x + time * rate[i].x, value[i].y + time * rate[i].y, value[i].z + time * rate[i].z};
}

static void run_on_gpu(System &system) {
  const int count = static_cast<int>(system.position.size());
  DeviceArray<Vec> position(system.position), velocity(system.velocity), force{std::vector<Vec>(count)};
  DeviceArray<double> potential{std::vector<double>(1)};
  const auto advance = [count](Vec *value, const Vec *rate, double time) {
    advance_kernel<<<(count + 255) / 256, 256>>>(value, rate, time, count);
    check(hipGetLastError());
  };

  check(md::compute_forces(position.data, count, system.box, force.data, potential.data));
  for (int step = 0; step < steps; ++step) {
    advance(velocity.data, force.data, md::time_step / 2);
    advance(position.data, velocity.data, md::time_step);
    check(md::compute_forces(position.data, count, system.box, force.data, potential.data));
    advance(velocity.data, force.data, md::time_step / 2);
  }
  position.copy_to(system.position.data());
  velocity.copy_to(system.velocity.data());
  potential.copy_to(&system.potential);
}

int main(int argc, char **argv) {
  const bool cpu_only = argc == 2 && std::strcmp(argv[1], "--cpu") == 0;
  if (argc > 1 && !cpu_only) {
    std::fprintf(stderr, "usage: md [--cpu]\n");
    return 2;
  }

  System start = md::make_crystal(6, 0.8442, 1.44);
  md::run_reference(start, 0);
  System cpu = start, gpu = start;
  md::run_reference(cpu, steps);
  std::printf("%zu atoms, %d steps\n", start.position.size(), steps);
  report("start", start);
  report("CPU", cpu);
  bool good = std::abs(total_energy_per_atom(cpu) - total_energy_per_atom(start)) < most_drift;

  if (!cpu_only) {
    hipDeviceProp_t device;
    check(hipGetDeviceProperties(&device, 0));
    run_on_gpu(gpu);
    report("GPU", gpu);
    const double apart = distance(cpu.position, gpu.position);
    std::printf("%s and the CPU end %.1e apart\n", device.name, apart);
    good = good && apart < tolerance && std::abs(total_energy_per_atom(gpu) - total_energy_per_atom(cpu)) < tolerance;
  }
  std::puts(good ? "PASS" : "FAIL");
  return good ? 0 : 1;
}
