#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "bindings/recorded_call.h"

namespace ly::bindings {

/// A call on distributed fields, which Python launches step by step with messages in between. Each
/// launch is a call like any other to a tape, and all have the same random numbers.
struct ConductedCall {
  RecordedCall call;
  std::shared_ptr<driver::Kernel> kernel;
  bool is_reverse = false;
  std::uint64_t seed = 0;
  std::vector<std::vector<std::int64_t>> shapes{};  ///< Of the array arguments.
  std::vector<nanobind::object> captured{};
  nanobind::object result_cells{};  ///< Of the latest launch; see `RecordedCall`.
};

}  // namespace ly::bindings
