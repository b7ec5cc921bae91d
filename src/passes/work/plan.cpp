#include "passes/work/plan.h"

#include <algorithm>

namespace ly::passes {
namespace {

/// Numbers of distinct elements.
struct Elements {
  double read = 0;
  double written = 0;
  double touched = 0;

  void operator+=(const Elements& other) {
    read += other.read;
    written += other.written;
    touched += other.touched;
  }

  Elements at_most(double limit) const {
    return {std::min(read, limit), std::min(written, limit), std::min(touched, limit)};
  }
};

struct Evaluator {
  std::span<const std::int64_t> counted;
  const std::uint64_t* slots;

  double of(const Count& count) const {
    return count.scale * (count.counter < 0 ? 1 : double(counted[std::size_t(count.counter)]));
  }

  double of(const ir::Quantity& extent) const {
    return double(extent.is_known() ? extent.value : std::int64_t(slots[extent.slot]));
  }

  double product(const auto& factors) const {
    double result = 1;
    for (const auto& factor : factors) result *= of(factor);
    return result;
  }

  Elements of(const AccessStream& stream) const {
    Elements all;
    for (const Count& count : stream.reads) all.read += of(count);
    for (const Count& count : stream.writes) all.written += of(count);
    all.touched = std::max(all.read, all.written);
    return all.at_most(product(stream.reach));
  }

  Elements of(const ArrayUse& use) const {
    Elements in_array;
    for (const ArraySlice& slice : use.slices) {
      Elements in_slice;
      for (const AccessStream& stream : slice.streams) in_slice += of(stream);
      in_array += in_slice.at_most(product(slice.extents));
    }
    return in_array.at_most(product(use.extents));
  }
};

}  // namespace

LaunchWork WorkPlan::evaluate(std::span<const std::int64_t> counted,
                              const std::uint64_t* slots) const {
  const Evaluator value{counted, slots};
  LaunchWork launch;
  for (const TaskPlan& task : tasks) {
    TaskWork& work = launch.tasks.emplace_back();
    work.iterations = value.of(task.iterations);
    for (const auto& [count, operations] : task.blocks) {
      work.operations.f32 += value.of(count) * operations.f32;
      work.operations.f64 += value.of(count) * operations.f64;
      work.operations.other += value.of(count) * operations.other;
    }
    for (const auto& [number, use] : task.arrays) {
      const auto [read, written, touched] = value.of(use);
      work.read += (touched - written) * use.element_bytes;
      work.written += (touched - read) * use.element_bytes;
      work.updated += (read + written - touched) * use.element_bytes;
      LaunchWork::ArrayBytes& most = launch.arrays[number];
      most.read = std::max(most.read, read * use.element_bytes);
      most.written = std::max(most.written, written * use.element_bytes);
      most.touched = std::max(most.touched, touched * use.element_bytes);
    }
  }
  return launch;
}

}  // namespace ly::passes
