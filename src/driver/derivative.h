#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "autodiff/autodiff.h"
#include "driver/kernel_draft.h"

namespace ly::driver {

class Kernel;

/// A kernel that is made from another; see autodiff/autodiff.h.
enum class Derivation : std::uint8_t { forward, reverse, run_with_checksums, checksums };

/// What an array argument is to a derivative. For `seed`, see `Companion::is_only_a_seed`.
enum class Role : std::uint8_t { constant, active, seed };

struct Derived {
  KernelDraft draft;
  std::vector<autodiff::Note> notes;
};

/// `roles` has one entry for each `add_array` of the kernel's draft, and a field is active if its
/// companion is placed. The new kernel takes the same arguments. In forward and reverse mode it
/// then takes the companion of each array that is not constant.
Derived derive(const Kernel& kernel, Derivation derivation, std::span<const Role> roles);

/// Whether the kernel draws random numbers and could have a gradient.
bool may_replay_random_numbers(const Kernel& kernel);
/// Whether the kernel's code depends on the seed of its launch.
bool uses_seed(const Kernel& kernel);
/// Whether the kernel reads the array that is `argument` among those of its draft.
bool reads_argument(const Kernel& kernel, int argument);

}  // namespace ly::driver
