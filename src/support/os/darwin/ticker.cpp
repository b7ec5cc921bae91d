#include "support/os/darwin/ticker.h"

#include <mach/mach.h>
#include <pthread.h>

#include <cerrno>
#include <mutex>

#include "support/os/fork.h"
#include "support/os/posix/signals.h"
#include "support/os/watching/watch.h"

namespace ly {
namespace {

constexpr int kTicksPerSecond = 40;

/// Of each thread's ticker. A `thread_local` is not safe to reach in a handler.
const pthread_key_t ticker_key = [] {
  pthread_key_t key{};
  pthread_key_create(&key, nullptr);
  return key;
}();

}  // namespace

class Ticker::Sender final : public Watch {
 public:
  Sender() : Watch(std::chrono::milliseconds(1000 / kTicksPerSecond)) {}

  void wind() {
    ticks_left_ = kTicksPerSecond;
    wake();
  }

  /// A thread that has ended must get no signal.
  void stop() {
    const std::lock_guard lock(mutex_);
    ticks_left_ = 0;
  }

 private:
  bool look(const OtherThread& thread) override {
    const std::lock_guard lock(mutex_);
    if (ticks_left_ <= 0) return false;
    thread_basic_info_data_t info{};
    mach_msg_type_number_t count = THREAD_BASIC_INFO_COUNT;
    thread_info(thread.native(), THREAD_BASIC_INFO, reinterpret_cast<thread_info_t>(&info), &count);
    const std::chrono::microseconds computed =
        std::chrono::seconds(info.user_time.seconds) +
        std::chrono::microseconds(info.user_time.microseconds);
    if (info.run_state == TH_STATE_WAITING) {
      --ticks_left_;
    } else if (computed != last_computed_) {
      --ticks_left_;
      if (install_handler()) pthread_kill(target_, kTickSignal);
    }
    last_computed_ = computed;
    return true;
  }

  /// False if the program has one of its own.
  static bool install_handler() {
    struct sigaction action{};
    sigaction(kTickSignal, nullptr, &action);
    if (action.sa_handler == on_signal) return true;
    if (action.sa_handler != SIG_DFL && action.sa_handler != SIG_IGN) return false;
    action = {};
    action.sa_handler = on_signal;
    action.sa_flags = SA_RESTART | SA_NODEFER;  // A jump out restores no mask.
    return sigaction(kTickSignal, &action, nullptr) == 0;
  }

  const pthread_t target_ = pthread_self();
  ForkSafeMutex mutex_;
  std::atomic<int> ticks_left_ = 0;
  std::chrono::microseconds last_computed_{};
};

Ticker::Ticker(Action action, void* argument) : action_(action), argument_(argument) {
  pthread_setspecific(ticker_key, this);
}

Ticker::~Ticker() {
  pthread_setspecific(ticker_key, nullptr);
  if (sender_ != nullptr && generation_ == fork_generation()) sender_->stop();
}

void Ticker::keep_ticking() {
  if (sender_ == nullptr || generation_ != fork_generation()) [[unlikely]] {
    generation_ = fork_generation();
    sender_ = new Sender;
  }
  sender_->wind();
}

void Ticker::on_signal(int) {
  const auto* const ticker = static_cast<const Ticker*>(pthread_getspecific(ticker_key));
  if (ticker == nullptr) return;
  const int error = errno;
  ticker->action_(ticker->argument_);
  errno = error;
}

}  // namespace ly
