#include "runtime/copy.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstdlib>
#include <ranges>
#include <utility>

#include "runtime/convert.h"
#include "support/error.h"

namespace ly::runtime {
namespace {

constexpr std::int64_t kTileScalars = 16384;
constexpr std::int64_t kTransposeSide = 64;
constexpr std::int64_t kShortRun = 16;
constexpr std::int64_t kShareFromTiles = 4;
constexpr int kPlanSlot = kFirstFreeSlot;

struct Dimension {
  std::int64_t extent = 1;
  std::int64_t to_stride = 0;
  std::int64_t from_stride = 0;
};

/// Slowest first in the destination, with neighbours that follow on in both views made one.
std::vector<Dimension> simplified_dimensions(const View& to, const View& from) {
  std::vector<Dimension> all;
  for (std::size_t k = 0; k < to.shape.size(); ++k) {
    if (to.shape[k] != 1) all.push_back({to.shape[k], to.strides[k], from.strides[k]});
  }
  std::ranges::sort(all, std::greater{}, [](const Dimension& d) { return std::abs(d.to_stride); });
  std::vector<Dimension> merged;
  for (const Dimension& d : all) {
    if (!merged.empty() && merged.back().to_stride == d.extent * d.to_stride &&
        merged.back().from_stride == d.extent * d.from_stride) {
      merged.back() = {merged.back().extent * d.extent, d.to_stride, d.from_stride};
    } else {
      merged.push_back(d);
    }
  }
  return merged;
}

/// A copy cut into tiles: a few runs along one dimension, side by side along another.
class Plan {
 public:
  Plan(const View& to, const View& from)
      : to_(to), from_(from), outer_(simplified_dimensions(to, from)) {
    if (!outer_.empty()) along_ = take(outer_.end() - 1);
    bool transposes = false;
    if (!outer_.empty()) {
      const auto step = [](const Dimension& d) { return std::abs(d.from_stride); };
      const auto fastest = std::ranges::min_element(outer_, {}, step);
      transposes = step(*fastest) != 0 && step(*fastest) < step(along_);
      across_ = take(transposes ? fastest : outer_.end() - 1);
    }
    if (along_.extent < kShortRun && across_.extent > along_.extent) std::swap(along_, across_);
    // Runs that interleave in either view must be short enough to meet again in the cache.
    const bool interleaved = transposes || std::abs(along_.to_stride) > std::abs(across_.to_stride);
    const std::int64_t longest =
        interleaved && across_.extent > 1
            ? kTransposeSide * std::max<std::int64_t>(1, kTransposeSide / across_.extent)
            : kTileScalars;
    length_ = std::min(along_.extent, longest);
    width_ = std::min(across_.extent, kTileScalars / length_);
  }

  std::int64_t tile_scalars() const { return length_ * width_; }

  std::int64_t tiles() const {
    std::int64_t count = pieces(along_, length_) * pieces(across_, width_);
    for (const Dimension& d : outer_) count *= d.extent;
    return count;
  }

  void run(std::int64_t begin, std::int64_t end) const {
    for (std::int64_t tile = begin; tile < end; ++tile) run_tile(tile);
  }

 private:
  static std::int64_t pieces(const Dimension& d, std::int64_t size) {
    return (d.extent + size - 1) / size;
  }

  Dimension take(std::vector<Dimension>::iterator position) {
    const Dimension taken = *position;
    outer_.erase(position);
    return taken;
  }

  void run_tile(std::int64_t tile) const {
    Run to{to_.data, along_.to_stride, to_.element};
    Run from{from_.data, along_.from_stride, from_.element};
    // Moves to this tile's piece of a dimension, and gives the size of that piece.
    const auto seek = [&](const Dimension& d, std::int64_t size) {
      const std::int64_t start = tile % pieces(d, size) * size;
      tile /= pieces(d, size);
      to.data += start * d.to_stride;
      from.data += start * d.from_stride;
      return std::min(size, d.extent - start);
    };
    const std::int64_t length = seek(along_, length_);
    const std::int64_t width = seek(across_, width_);
    for (const Dimension& d : outer_ | std::views::reverse) seek(d, 1);
    for (std::int64_t k = 0; k < width; ++k) {
      convert({to.data + k * across_.to_stride, to.stride, to.element},
              {from.data + k * across_.from_stride, from.stride, from.element}, length);
    }
  }

  const View& to_;
  const View& from_;
  std::vector<Dimension> outer_;
  Dimension along_;
  Dimension across_;
  std::int64_t length_ = 1;
  std::int64_t width_ = 1;
};

const Plan& plan_in(const std::uint64_t* slots) {
  return *std::bit_cast<const Plan*>(slots[kPlanSlot]);
}

/// A kernel written by hand, whose units of work are the tiles of a plan.
CompiledKernel copy_kernel(const Plan& plan) {
  CompiledKernel kernel;
  kernel.info.name = "(copy)";  // No query of the profiler for a kernel of the user's matches it.
  kernel.info.slot_count = kPlanSlot + 1;
  TaskInfo& task = kernel.info.tasks.emplace_back();
  task.policy = ThreadPolicy::balanced;
  task.cost_per_unit = plan.tile_scalars();
  kernel.entries.push_back({
      .run = [](const std::uint64_t* slots, Host*, std::int64_t begin,
                std::int64_t end) { plan_in(slots).run(begin, end); },
      .measure =
          [](const std::uint64_t* slots, Host*, std::int64_t* out) {
            out[kMeasureUnits] = out[kMeasureIterations] = plan_in(slots).tiles();
            out[kMeasureOneThread] = 0;
          },
  });
  return kernel;
}

}  // namespace

std::pair<std::byte*, std::byte*> span_of(const View& view) {
  std::byte* low = view.data;
  std::byte* high = low + byte_size(view.element);
  for (std::size_t k = 0; k < view.shape.size(); ++k) {
    (view.strides[k] < 0 ? low : high) += (view.shape[k] - 1) * view.strides[k];
  }
  return {low, high};
}

View packed_view(std::byte* data, Scalar element, std::vector<std::int64_t> shape) {
  std::vector<std::int64_t> strides(shape.size());
  std::int64_t stride = byte_size(element);
  for (std::size_t k = shape.size(); k-- > 0; stride *= shape[k]) strides[k] = stride;
  return {data, element, std::move(shape), std::move(strides)};
}

bool may_overlap(const View& a, const View& b) {
  const auto [a_low, a_high] = span_of(a);
  const auto [b_low, b_high] = span_of(b);
  return a_low < b_high && b_low < a_high;
}

void copy(const View& to, const View& from, Executor& executor, Caller& caller) {
  LY_ASSERT(to.shape == from.shape);
  if (std::ranges::count(to.shape, 0) != 0) return;
  const Plan plan(to, from);
  if (plan.tiles() * plan.tile_scalars() < kShareFromTiles * kTileScalars) {
    return plan.run(0, plan.tiles());
  }
  Executable executable(copy_kernel(plan), /*flush_denormals=*/false);
  std::array<std::uint64_t, kPlanSlot + 1> slots{};
  slots[kPlanSlot] = std::bit_cast<std::uint64_t>(&plan);
  executor.launch(executable, slots.data(), caller);
}

}  // namespace ly::runtime
