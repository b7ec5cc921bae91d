#pragma once

#include <atomic>
#include <cstdint>

#include "layout/layout.h"

namespace ly::driver {

class Engine;

/// The memory that all the sparse pools of a program may take together. On a GPU a pool is
/// allocated whole; on the CPU it costs nothing until it is used, so there they do not compete.
class PoolAllowance {
 public:
  explicit PoolAllowance(const Engine& engine);

  /// Lays a tree out with pools that leave something for later trees, and takes their memory.
  layout::Layout take(const layout::Tree& tree);
  void give_back(const layout::Layout& layout);

 private:
  layout::PoolBudget for_each_pool_;
  bool is_shared_ = false;
  std::atomic<std::int64_t> left_ = 0;
};

}  // namespace ly::driver
