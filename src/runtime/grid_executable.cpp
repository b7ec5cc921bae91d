#include "runtime/grid_executable.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <cmath>
#include <string>
#include <utility>
#include <vector>

#include "runtime/launch_memory.h"
#include "runtime/message_text.h"
#include "runtime/profiler.h"
#include "support/error.h"

namespace ly::runtime {
namespace {

using Turn = Accelerator::Turn;

constexpr std::int64_t kWordBytes = 4;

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

std::vector<std::uint32_t> read_words(Turn& turn, DeviceSpan buffer, std::int64_t first,
                                      std::int64_t count) {
  std::vector<std::uint32_t> words(static_cast<std::size_t>(count));
  turn.download(reinterpret_cast<std::byte*>(words.data()),
                {buffer.handle, first * kWordBytes, count * kWordBytes});
  return words;
}

/// Appends the text of the first record, and takes it off `words`.
const Message& take_record(const KernelInfo& kernel, std::span<const std::uint32_t>& words,
                           std::string& text) {
  const auto take = [&]() -> Bits {
    LY_ASSERT(!words.empty());
    return std::exchange(words, words.subspan(1))[0];
  };
  const Message& message = kernel.messages.at(take());
  std::vector<Bits> values;
  for (const Message::Piece& piece : message.pieces) {
    if (piece.type != Scalar::none) values.push_back(take());
    if (bit_width(piece.type) == 64) values.back() |= take() << 32U;
  }
  append_message(text, message, values.data());
  return message;
}

}  // namespace

/// What a launch has for its caller, who is told once the device is free for others.
struct GridExecutable::Outcome {
  std::string output;
  const Message* failure = nullptr;
  std::string failure_text;
  std::vector<Nanoseconds> times;
};

GridExecutable::GridExecutable(Accelerator& accelerator, KernelInfo info, GridInfo grid,
                               std::string_view code)
    : accelerator_(accelerator),
      info_(std::move(info)),
      grid_(std::move(grid)),
      serial_(next_serial()),
      kernel_(Turn(accelerator).device().load(info_, grid_, code)) {}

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

void GridExecutable::collect_reports(Turn& turn, DeviceSpan buffer, Outcome& outcome) const {
  constexpr std::int64_t kRoom = kReportWords - kReportOutput;
  const std::vector<std::uint32_t> head = read_words(turn, buffer, 0, kReportOutput);
  const std::int64_t length = head[kReportLength];
  const std::vector<std::uint32_t> printed =
      read_words(turn, buffer, kReportOutput, std::min(length, kRoom));
  for (std::span words(printed); !words.empty() && words[0] != kReportEnd;) {
    take_record(info_, words, outcome.output);
  }
  if (length > kRoom) {
    outcome.output +=
        strf("[kernel '{}' printed more than a GPU can hold; the rest is lost]\n", info_.name);
  }
  if (head[kReportFailed] != 0) {
    auto words = std::span(head).subspan(kReportFailure);
    outcome.failure = &take_record(info_, words, outcome.failure_text);
  }
}

void GridExecutable::run(const GridLaunch& launch, Outcome& outcome,
                         std::pmr::memory_resource& memory) {
  Turn turn(accelerator_);
  Device& device = turn.device();
  LaunchMemory bound(turn, memory);
  const DeviceSpan scratch =
      info_.scratch_bytes != 0 ? bound.borrow(info_.scratch_bytes) : DeviceSpan{};
  DeviceSpan reports;
  auto given = launch.memory.begin();
  for (const BufferUse& use : grid_.buffers) {
    if (use.slot == kScratchSlot) {
      bound.bind(scratch);
    } else if (use.slot == grid_.report_slot) {
      bound.bind(reports = bound.borrow(kReportWords * kWordBytes));
    } else {
      given = std::ranges::find(given, launch.memory.end(), use.slot, &SlotMemory::slot);
      LY_ASSERT(given != launch.memory.end());
      bound.bind(use, *given,
                 std::bit_cast<std::byte*>(launch.slots[static_cast<std::size_t>(use.slot)]));
    }
  }
  const DeviceArguments arguments{launch.slots, bound.stage()};

  for (std::size_t number = 0; number < grid_.tasks.size() && !outcome.failure; ++number) {
    const GridTask& task = grid_.tasks[number];
    const bool may_report = task.may_report && reports.handle != 0;
    if (may_report) device.fill({reports.handle, 0, kReportFailure * kWordBytes}, 0);
    const auto start = [&] {
      device.launch(*kernel_, number, blocks_for(task, launch.slots), arguments);
    };
    launch.profiler != nullptr ? outcome.times.push_back(device.time(start)) : start();
    if (may_report) collect_reports(turn, reports, outcome);
  }
  bound.write_back();
  turn.download(launch.results.data(), {scratch.handle, 0, std::ssize(launch.results)});
}

void GridExecutable::launch(const GridLaunch& launch, Caller& caller,
                            std::pmr::memory_resource& memory) {
  const auto may_be_staged = [](const SlotMemory& m) { return !m.mirror && !m.is_on_device; };
  const bool may_wait = !launch.results.empty() || grid_.report_slot >= 0 ||
                        launch.profiler != nullptr ||
                        std::ranges::any_of(launch.memory, may_be_staged);
  Outcome outcome;
  {
    const auto relock = [](Caller* unlocked) { unlocked->relock(); };
    if (may_wait) caller.unlock();
    const std::unique_ptr<Caller, decltype(relock)> unlocked(may_wait ? &caller : nullptr, relock);
    run(launch, outcome, memory);
  }
  if (launch.profiler != nullptr) launch.profiler->record(info_, serial_, outcome.times);
  if (!outcome.output.empty()) caller.print(outcome.output);
  if (outcome.failure != nullptr) {
    throw Error(ErrorKind::assertion,
                strf("{}\n(in kernel '{}')", outcome.failure_text, info_.name),
                outcome.failure->where);
  }
}

}  // namespace ly::runtime
