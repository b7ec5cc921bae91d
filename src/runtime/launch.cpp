#include "runtime/launch.h"

#include <mutex>
#include <utility>

#include "runtime/launch_watcher.h"
#include "runtime/message_text.h"
#include "runtime/notices.h"
#include "runtime/pool_growth.h"
#include "support/error.h"

namespace ly::runtime {
namespace {

constexpr std::chrono::milliseconds kTurnInterval{50};

/// A unit of work that surely takes fewer cycles than this is soon over by itself.
constexpr std::int64_t kLongUnit = 1'000'000;

}  // namespace

Launch::Launch(const KernelInfo& kernel, bool flush_denormals, std::size_t stack_bytes,
               Caller& caller)
    : Host{.report = on_report},
      kernel_(kernel),
      messages_(&kernel),
      caller_(caller),
      float_mode_(FloatMode::standard(flush_denormals)),
      float_scope_(float_mode_),
      thread_(this_thread_identity()),
      may_interrupt_(caller.may_interrupt()),
      stack_bytes_(stack_bytes) {}

Launch::~Launch() { relock(); }

void Launch::guard(const TaskInfo& task, FunctionRef<void()> code) { run(task, code, nullptr); }

void Launch::work(const TaskInfo& task, FunctionRef<void()> code) {
  const bool may_be_long = task.cost_is_guess || task.cost_per_unit >= kLongUnit;
  if (!may_be_long || !may_interrupt_) return guard(task, code);
  const auto take_turn = [this] {
    poll_if_launcher();
    return must_stop();
  };
  const FunctionRef<bool()> should_leave = take_turn;
  run(task, code, &should_leave);
}

void Launch::run(const TaskInfo& task, FunctionRef<void()> code,
                 const FunctionRef<bool()>* should_leave) {
  Ending ending = Ending::returned;
  const auto guarded = [&](StackEnd end) {
    const auto work = [&] { ending = run_guarded(code, should_leave, end); };
    watcher_ == nullptr ? work() : watcher_->watch(task, work);
  };
  if (!task.recurses) [[likely]] {
    guarded({});
  } else if (!run_on_deep_stack(stack_bytes_, guarded)) {
    const std::string text = strf(
        "there is no room for a stack of {} bytes, on which kernel '{}' recurses; give ti.init a "
        "lower cpu_stack_limit",
        stack_bytes_, kernel_.name);
    stop(std::make_exception_ptr(Error(ErrorKind::memory, text, task.where)));
    ending = Ending::left;
  }
  if (ending != Ending::returned) [[unlikely]] {
    note_early_end(task, ending);
  }
}

void Launch::note_early_end(const TaskInfo& task, Ending ending) {
  float_mode_.apply();  // A signal handler starts in the default mode, and ours did not return.
  if (ending == Ending::faulted) faulted_ = &task;
  if (ending == Ending::overflowed) {
    const std::string text = strf(
        "kernel '{}' has a recursion too deep for its stack of {:g} MiB, and has stopped part way. "
        "If the recursion does end, ask for more, as with ti.init(cpu_stack_limit={})",
        kernel_.name, static_cast<double>(stack_bytes_) / (1 << 20), 4 * stack_bytes_);
    stop(std::make_exception_ptr(Error(ErrorKind::runtime, text, task.where)));
  }
  cut_short_ = true;
  stopped_ = true;
}

void Launch::poll_if_launcher() {
  if (is_launching_thread()) poll(Clock::now());
}

void Launch::expect(Nanoseconds work) {
  if (work < kLongWork || unlocked_) return;
  caller_.unlock();
  unlocked_ = true;
}

void Launch::relock() {
  if (std::exchange(unlocked_, false)) caller_.relock();
}

void Launch::poll(Clock::time_point now) {
  if (last_turn_ == Clock::time_point()) last_turn_ = now;
  expect(now - last_turn_);  // What has taken long is likely to go on.
  if (now - last_turn_ < kTurnInterval || must_stop()) return;
  with_caller([this] {
    flush_output();
    caller_.check_interrupt();
  });
  last_turn_ = Clock::now();
}

const CompiledKernel* Launch::variant_with(Fallbacks fallbacks) {
  const CompiledKernel* variant = nullptr;
  with_caller([&] { variant = &caller_.variant_with(fallbacks); });
  return variant;
}

void Launch::finish() {
  relock();
  if (output_.empty() && may_start_task()) [[likely]] {
    return;
  }
  with_caller([this] { flush_output(); });
  if (cut_short_) caller_.note_cut_short();

  if (exception_) std::rethrow_exception(exception_);
  if (failure_ != nullptr) {
    throw Error(ErrorKind::assertion, strf("{}\n(in kernel '{}')", failure_text_, kernel_.name),
                failure_->where);
  }
  if (const TaskInfo* task = faulted_) {
    throw Error(
        ErrorKind::runtime,
        strf("kernel '{}' touched memory that is not its own. The likely cause is an array whose "
             "memory is gone. Earlier writes may have damaged other data, so restart the program.",
             kernel_.name),
        task->where);
  }
}

void Launch::on_report(Host* host, std::int32_t number, const Bits* values) {
  auto& launch = *static_cast<Launch*>(host);
  const Message& message = launch.messages_->messages[number];
  if (message.is_notice) {
    auto& last = launch.noticed_[static_cast<std::size_t>(number) % launch.noticed_.size()];
    if (last.load(std::memory_order_relaxed) == &message) return;
    last.store(&message, std::memory_order_relaxed);
  }
  {
    const Unguarded unguarded;
    launch.deliver(message, values);
  }
  // A task that prints for ever is seldom in its own code when a tick comes.
  if (launch.must_stop()) leave_guarded();
}

void Launch::deliver(const Message& message, const Bits* values) noexcept {
  try {
    const FloatModeScope exact(FloatMode::standard(false));
    const std::lock_guard lock(mutex_);
    if (!message.is_failure) {
      if (!message.is_notice || printed_.insert(&message).second)
        append_message(output_, message, values);
    } else if (message.is_notice) {
      give_notice(message, values, kernel_.name);
    } else if (asks_for_room(message)) {
      pools_may_grow_ = pools_may_grow_ && make_room(message, values);
    } else if (failure_ == nullptr) {
      failure_ = &message;
      append_message(failure_text_, message, values);
    }
  } catch (...) {
    stop(std::current_exception());
  }
  poll_if_launcher();
}

// An exception must not unwind through generated code or past running workers, so it is kept.
void Launch::with_caller(FunctionRef<void()> action) noexcept {
  const bool was_unlocked = unlocked_;
  relock();
  try {
    const FloatModeScope callers(float_scope_.outer());
    action();
  } catch (...) {
    stop(std::current_exception());
  }
  if (was_unlocked) expect(kLongWork);
}

void Launch::flush_output() {
  std::string text;
  {
    const std::lock_guard lock(mutex_);
    text.swap(output_);
  }
  if (!text.empty()) caller_.print(text);
}

void Launch::stop(std::exception_ptr reason) {
  const std::lock_guard lock(mutex_);
  if (!exception_) exception_ = std::move(reason);
  stopped_ = true;
}

}  // namespace ly::runtime
