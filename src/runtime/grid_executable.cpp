#include "runtime/grid_executable.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <cmath>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "runtime/launch_memory.h"
#include "runtime/mirror.h"
#include "runtime/profiler.h"
#include "support/error.h"

namespace ly::runtime {
namespace {

using Turn = Accelerator::Turn;

std::uint64_t next_serial() {
  static constinit std::atomic<std::uint64_t> count{0};
  return count++;
}

// In doubles, which cannot overflow, and are near enough for a count that decides only the speed.
double evaluate(const std::vector<SizeStep>& formula, std::span<const std::uint64_t> slots) {
  using Kind = SizeStep::Kind;
  std::array<double, kDeepestSizeFormula> stack{};
  std::size_t depth = 0;
  for (const SizeStep& step : formula) {
    if (step.kind == Kind::constant || step.kind == Kind::slot) {
      const auto slot = static_cast<std::size_t>(step.value);
      stack.at(depth++) = static_cast<double>(
          step.kind == Kind::constant ? step.value : integer_value(step.type, slots[slot]));
      continue;
    }
    const double y = stack[--depth];
    double& x = stack[depth - 1];
    switch (step.kind) {
      case Kind::add: x += y; break;
      case Kind::sub: x -= y; break;
      case Kind::mul: x *= y; break;
      case Kind::div: x = y == 0 ? 0 : std::floor(x / y); break;
      case Kind::min: x = std::min(x, y); break;
      default: x = std::max(x, y);
    }
  }
  return stack[0];
}

}  // namespace

/// What a launch has for its caller, who is told once the device is free for others.
struct GridExecutable::Outcome {
  std::string output;
  std::optional<Error> failure;
  std::vector<Nanoseconds> times;
};

GridExecutable::GridExecutable(Accelerator& accelerator, KernelInfo info, GridInfo grid,
                               std::string_view code)
    : accelerator_(accelerator),
      info_(std::make_shared<const KernelInfo>(std::move(info))),
      grid_(std::move(grid)),
      serial_(next_serial()),
      kernel_(Turn(accelerator).device().load(*info_, grid_, code)) {}

GridExecutable::~GridExecutable() {
  try {
    Turn turn(accelerator_);
    turn.device().drain();
    kernel_.reset();
  } catch (const std::exception&) {
    // The device is lost, or is a parent's, so its driver must not be called.
    [[maybe_unused]] const DeviceKernel* abandoned = kernel_.release();
  }
}

std::int64_t GridExecutable::blocks_for(const GridTask& task,
                                        std::span<const std::uint64_t> slots) const {
  const DeviceDescription& device = accelerator_.description();
  const auto resident = static_cast<double>(device.resident_threads);
  double threads = task.threads.empty() ? resident : evaluate(task.threads, slots);
  if (task.reduces) threads = std::min(threads, resident);
  const std::int64_t most = std::min<std::int64_t>(device.max_blocks, INT32_MAX / task.block_size);
  return static_cast<std::int64_t>(
      std::clamp(std::ceil(threads / task.block_size), 1.0, static_cast<double>(most)));
}

void GridExecutable::run(const GridLaunch& launch, Outcome& outcome,
                         std::pmr::memory_resource& memory) {
  const auto may_be_shared = [](const SlotMemory& slot) {
    return slot.mirror != nullptr ? slot.mirror->is_shared() : !slot.is_on_device;
  };
  const auto is_foreign = [&](const SlotMemory& slot) {
    return slot.is_on_device || (accelerator_.shares_memory && may_be_shared(slot));
  };
  Turn turn(accelerator_,
            accelerator_.shares_memory && std::ranges::any_of(launch.memory, may_be_shared));
  Device& device = turn.device();
  LaunchMemory bound(turn, memory);
  const DeviceSpan scratch =
      info_->scratch_bytes != 0 ? bound.borrow(info_->scratch_bytes) : DeviceSpan{};
  const auto tag = static_cast<std::uint32_t>(serial_ % UINT32_MAX) + 1;
  auto given = launch.memory.begin();
  for (const BufferUse& use : grid_.buffers) {
    if (use.slot == kScratchSlot) {
      bound.bind(scratch);
    } else if (use.slot == grid_.report_slot) {
      bound.bind(turn.reports().memory());
      launch.slots[static_cast<std::size_t>(use.slot) + 1] = tag;
    } else {
      given = std::ranges::find(given, launch.memory.end(), use.slot, &SlotMemory::slot);
      LY_ASSERT(given != launch.memory.end());
      bound.bind(use, *given,
                 std::bit_cast<std::byte*>(launch.slots[static_cast<std::size_t>(use.slot)]));
    }
  }
  const DeviceArguments arguments{
      launch.slots, bound.stage(),
      launch.may_wait && std::ranges::none_of(launch.memory, is_foreign)};

  for (std::size_t number = 0; number < grid_.tasks.size() && !outcome.failure; ++number) {
    const GridTask& task = grid_.tasks[number];
    if (task.may_fail) turn.reports().suspect(tag, info_);
    const auto start = [&] {
      device.launch(*kernel_, number, blocks_for(task, launch.slots), arguments);
    };
    launch.profiler != nullptr ? outcome.times.push_back(device.time(start)) : start();
    if (task.may_print) outcome.output += turn.reports().take_output(*info_);
    if (task.may_print || launch.fails_at_once) outcome.failure = turn.take_failure();
  }
  // What was written before a failure stays written, so the copies must not be the ones to throw.
  if (!outcome.failure && (bound.has_to_write_back() || !launch.results.empty())) {
    outcome.failure = turn.take_failure();
  }
  bound.write_back();
  turn.download(launch.results.data(), {scratch.handle, 0, std::ssize(launch.results)});
}

void GridExecutable::launch(const GridLaunch& launch, Caller& caller,
                            std::pmr::memory_resource& memory) {
  const auto may_be_staged = [](const SlotMemory& m) { return !m.mirror && !m.is_on_device; };
  const bool may_wait = !launch.results.empty() || launch.fails_at_once ||
                        std::ranges::any_of(grid_.tasks, &GridTask::may_print) ||
                        launch.profiler != nullptr ||
                        std::ranges::any_of(launch.memory, may_be_staged);
  Outcome outcome;
  {
    const auto relock = [](Caller* unlocked) { unlocked->relock(); };
    if (may_wait) caller.unlock();
    const std::unique_ptr<Caller, decltype(relock)> unlocked(may_wait ? &caller : nullptr, relock);
    run(launch, outcome, memory);
  }
  if (launch.profiler != nullptr) launch.profiler->record(*info_, serial_, outcome.times);
  if (!outcome.output.empty()) caller.print(outcome.output);
  if (outcome.failure) throw Error(*outcome.failure);
}

}  // namespace ly::runtime
