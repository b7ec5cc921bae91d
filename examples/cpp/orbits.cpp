// A cloud of bodies under their own gravity, in fields. Usage: orbits [cpu|cc|cuda|vulkan|opengl]

#include <liangyi/liangyi.h>

#include <cstdio>
#include <map>
#include <string>

namespace ti = liangyi;
using Vec3 = ti::Vector<float, 3>;

constexpr int kBodies = 512;
constexpr float kMass = 1.0F / kBodies;

/// A function of values is inlined into the kernels that call it.
ti::Float inverse_distance(const ti::Value<Vec3>& apart) {
  return ti::rsqrt(ti::norm_sqr(apart) + 0.01);
}

void simulate(ti::Arch arch) {
  ti::Program program({.arch = arch});
  const auto position = program.field<Vec3, 1>();
  const auto velocity = program.field<Vec3, 1>();
  program.root().dense({0}, {kBodies}).place(position).place(velocity);

  const auto scatter = program.kernel("scatter", [&] {
    ti::parallel_for(position, [&](ti::Int i) {
      for (int axis = 0; axis < 3; ++axis) position(i)[axis] = 2 * ti::random() - 1;
      velocity(i) = ti::cross(Vec3{0, 0, 0.6F}, position(i));
    });
  });

  const auto advance = program.kernel("advance", [&](ti::Float dt) {
    ti::parallel_for(position, [&](ti::Int i) { position(i) += dt / 2 * velocity(i); });
    ti::parallel_for(position, [&](ti::Int i) {
      ti::Var<Vec3> pull;
      ti::serial_for(kBodies, [&](ti::Int j) {
        const auto apart = position(j) - position(i);
        pull += apart * ti::pow(inverse_distance(apart), 3);
      });
      velocity(i) += dt * kMass * pull;
    });
    ti::parallel_for(position, [&](ti::Int i) { position(i) += dt / 2 * velocity(i); });
  });

  const auto energy = program.kernel("energy", [&] {
    ti::Var total = 0.0F;
    ti::parallel_for(position, [&](ti::Int i) {
      ti::Var own = ti::norm_sqr(velocity(i)) / 2;
      ti::serial_for(
          i, [&](ti::Int j) { own -= kMass * inverse_distance(position(j) - position(i)); });
      total += kMass * own;
    });
    return total;
  });

  scatter();
  const float before = energy();
  for (int step = 0; step < 100; ++step) advance(0.01F);
  std::printf("energy %.4f, then %.4f\n", before, energy());
}

int main(int count, char** arguments) {
  const std::map<std::string, ti::Arch> archs = {{"cpu", ti::Arch::cpu},
                                                 {"cc", ti::Arch::cc},
                                                 {"cuda", ti::Arch::cuda},
                                                 {"vulkan", ti::Arch::vulkan},
                                                 {"opengl", ti::Arch::opengl}};
  const auto arch = archs.find(count > 1 ? arguments[1] : "cpu");
  if (arch == archs.end()) {
    std::fputs("usage: orbits [cpu|cc|cuda|vulkan|opengl]\n", stderr);
    return 2;
  }
  try {
    simulate(arch->second);
  } catch (const ti::Error& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
  }
}
