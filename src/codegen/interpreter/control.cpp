// Running a routine, and the handlers that choose the next step.

#include <algorithm>
#include <memory>
#include <new>
#include <type_traits>

#include "codegen/interpreter/routine.h"

namespace ly::codegen::interpreter {
namespace {

constexpr std::int64_t kIterationsBetweenLooks = 128;

Call& call_of(std::byte* frame) { return *std::launder(reinterpret_cast<Call*>(frame)); }

/// At the start of an iteration, which machine code may take over.
const Step* go_on(const Step* step, std::byte* frame) {
  Call& call = call_of(frame);
  const Loop& loop = call.routine->loops[static_cast<std::size_t>(step->imm)];
  if (const RunFunction rest = loop.continuation.load(std::memory_order_acquire)) {
    rest(reinterpret_cast<const std::uint64_t*>(frame + kFirstSlot), call.host, 0, 1);
    call.countdown = 0;
    return step + 1;
  }
  if (--call.countdown < 0) {
    call.countdown = kIterationsBetweenLooks;
    if (call.watcher != nullptr) (*call.watcher)(loop, runtime::Clock::now() - call.start);
  }
  return step + step->stride;
}

const Step* repeat_while(const Step* step, std::byte* frame) {
  return is_set(frame + step->a) ? go_on(step, frame) : step + 1;
}

// Past the last iteration the index may overflow, so this compares what is left.
template <class Unsigned>
const Step* repeat_for(const Step* step, std::byte* frame) {
  const auto index = fetch<Unsigned>(frame + step->out);
  const auto increment = fetch<Unsigned>(frame + step->c);
  if (!is_set(frame + step->a) || fetch<Unsigned>(frame + step->b) - index <= increment) {
    return step + 1;
  }
  put<Unsigned>(frame + step->out, index + increment);
  return go_on(step, frame);
}

/// `around` gets the frame, and a function that takes the steps.
template <class Around>
void in_frame(const Routine& routine, const std::uint64_t* slots, Host* host,
              const LoopWatcher* watcher, const Around& around) {
  std::size_t room = routine.frame_bytes + kRowBytes;
  void* start = __builtin_alloca(room);
  auto* const frame =
      static_cast<std::byte*>(std::align(kRowBytes, routine.frame_bytes, start, room));
  new (frame) Call{&routine, host, watcher, runtime::Clock::now(), kIterationsBetweenLooks};
  std::memcpy(frame + kFirstSlot, slots, sizeof *slots * routine.slot_count);
  put(frame + kFirstSlot, frame, routine.slot_count);
  std::ranges::copy(routine.constants, frame + routine.first_constant);
  around(frame, [&] {
    for (const Step* step = routine.steps.data(); step != nullptr;) step = step->run(step, frame);
  });
}

}  // namespace

void Routine::run(const std::uint64_t* slots, Host* host, std::int64_t begin, std::int64_t end,
                  LoopWatcher watcher) const {
  in_frame(*this, slots, host, &watcher, [&](std::byte* frame, const auto& take_steps) {
    if (!params.empty()) {
      put(frame + params[0], begin);
      put(frame + params[1], end);
    }
    take_steps();
  });
}

void Routine::measure(const std::uint64_t* slots, Host* host, std::int64_t* out) const {
  in_frame(*this, slots, host, nullptr, [&](std::byte* frame, const auto& take_steps) {
    take_steps();
    for (const Offset result : results) *out++ = fetch<std::int64_t>(frame + result);
  });
}

const Step* jump(const Step* step, std::byte*) { return step + step->stride; }

const Step* jump_unless(const Step* step, std::byte* frame) {
  return is_set(frame + step->a) ? step + 1 : step + step->stride;
}

const Step* call(const Step* step, std::byte* frame) {
  put(frame + step->out, step + 1);
  return step + step->stride;
}

const Step* come_back(const Step* step, std::byte* frame) {
  return fetch<const Step*>(frame + step->a);
}

const Step* stop(const Step*, std::byte*) { return nullptr; }

const Step* report(const Step* step, std::byte* frame) {
  Host* const host = call_of(frame).host;
  host->report(host, static_cast<std::int32_t>(step->imm),
               reinterpret_cast<const Bits*>(frame + step->a));
  return step + 1;
}

Handler repetition(Scalar index) {
  if (index == Scalar::none) return repeat_while;
  return index == Scalar::i64 ? repeat_for<std::uint64_t> : repeat_for<std::uint32_t>;
}

bool has_interpreter() {
#if defined(__x86_64__)
  // No processor has these and lacks the rest of `LY_HANDLER`.
  return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
         __builtin_cpu_supports("bmi2");
#else
  return true;
#endif
}

}  // namespace ly::codegen::interpreter
