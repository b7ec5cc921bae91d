#pragma once

// What the PTX emitter and the device agree on.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <string>

#include "support/format.h"

namespace ly::runtime::cuda {

/// A task has one parameter: its slots, or when there are more than this, their address.
constexpr int kMostParameterSlots = 512;

/// In `GridTarget::extensions`: one atomic adds up to four `f32`. It takes sm_90 and CUDA 12.1.
constexpr std::uint64_t kVectorAdditions = 1;

/// The name of a task's entry point, which NVIDIA's profilers show.
inline std::string entry_name(std::string kernel, std::size_t task) {
  const auto is_letter = [](char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z'); };
  std::ranges::replace_if(
      kernel, [&](char c) { return !is_letter(c) && (c < '0' || c > '9'); }, '_');
  return strf("ly_{}_{}", kernel, task);
}

}  // namespace ly::runtime::cuda
