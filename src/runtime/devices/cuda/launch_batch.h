#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <vector>

#include "runtime/devices/cuda/driver.h"

namespace ly::runtime::cuda {

/// Launches that wait for more to come. A sequence that has been seen before goes to the device as
/// one graph, which costs the host far less than its launches. The context must be current.
class LaunchBatch {
 public:
  struct Shape {
    Function entry = nullptr;
    unsigned blocks = 0;
    unsigned threads = 0;
    unsigned shared_bytes = 0;

    auto operator<=>(const Shape&) const = default;
  };

  /// `parameter` is the entry's only one.
  void add(Shape shape, std::span<const std::uint64_t> parameter);
  void submit();
  /// Before any module is unloaded.
  void forget_graphs();

 private:
  using Parameters = std::vector<std::vector<std::uint64_t>>;

  struct Recorded {
    Graph graph = nullptr;
    GraphExec runnable = nullptr;
    std::vector<GraphNode> nodes;
    Parameters parameters;
  };

  static void record(Recorded& recorded, const std::vector<Shape>& shapes, Parameters& parameters);

  std::vector<Shape> shapes_;
  Parameters parameters_;
  std::map<std::vector<Shape>, Recorded> seen_;
};

}  // namespace ly::runtime::cuda
