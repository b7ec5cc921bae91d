#include "driver/pool_allowance.h"

#include <algorithm>

#include "driver/engine.h"
#include "runtime/accelerator.h"
#include "support/os/pages.h"

namespace ly::driver {
namespace {

constexpr std::int64_t kMiB = 1 << 20;

std::int64_t pool_bytes(const layout::Layout& layout) {
  std::int64_t bytes = 0;
  for (const auto& buffer : layout.buffers) bytes += buffer.is_pool ? buffer.bytes : 0;
  return bytes;
}

}  // namespace

// A pool has spare room, since a loop may deactivate and activate one cell many times.
PoolAllowance::PoolAllowance(const Engine& engine)
    : for_each_pool_{64 * kMiB, machine_memory_bytes()},
      is_shared_(engine.accelerator() != nullptr) {
  if (!is_shared_) return;
  const runtime::DeviceDescription& device = engine.accelerator()->description();
  const Options& options = engine.options();
  const double fraction = std::min(options.pool_fraction, 1.0);
  left_ = fraction > 0
              ? static_cast<std::int64_t>(fraction * static_cast<double>(device.memory_bytes))
              : std::min(options.pool_bytes, device.memory_bytes / 2);
  // The allocator rounds up.
  for_each_pool_ = {kMiB, std::min(left_.load(), device.max_buffer_bytes - 4 * kMiB)};
}

layout::Layout PoolAllowance::take(const layout::Tree& tree) {
  layout::PoolBudget budget = for_each_pool_;
  layout::Layout layout = layout::compile(tree, budget);
  if (!is_shared_ || layout.levels.empty()) return layout;
  // Small pools get all that they can use, and the others equal shares of the rest.
  while (pool_bytes(layout) > left_ / 4 * 3 && budget.most_bytes > 0) {
    budget.most_bytes = budget.most_bytes / 32 * 31;
    layout = layout::compile(tree, budget);
  }
  left_ -= pool_bytes(layout);
  return layout;
}

void PoolAllowance::give_back(const layout::Layout& layout) {
  if (is_shared_) left_ += pool_bytes(layout);
}

}  // namespace ly::driver
