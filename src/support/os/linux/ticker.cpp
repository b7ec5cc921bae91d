#include "support/os/linux/ticker.h"

#include <cerrno>
#include <ctime>

#include "support/os/fork.h"
#include "support/os/linux/signals.h"

namespace ly {
namespace {

constexpr long kNanosecondsPerTick = 25'000'000;
constexpr int kTicksPerSecond = 1'000'000'000 / kNanosecondsPerTick;

}  // namespace

struct Ticker::Handler {
  /// False if the program has one of its own.
  static bool install();
  static void on_signal(int signal, siginfo_t* info, void* context);
};

Ticker::~Ticker() {
  if (has_timer_ && generation_ == fork_generation()) timer_delete(timer_);
}

void Ticker::keep_ticking() {
  ticks_left_ = kTicksPerSecond;
  if (generation_ != fork_generation()) [[unlikely]] {
    generation_ = fork_generation();
    has_timer_ = false;
    is_wound_ = 0;
  }
  if (is_wound_ != 0) [[likely]] {
    return;
  }
  is_wound_ = 1;  // Also if what follows fails, so that it is not tried at every launch.
  if (!Handler::install()) return;
  if (!has_timer_) {
    // Thread-local storage is not safe to reach in a handler.
    sigevent event = event_for_this_thread(kTickSignal, this);
    has_timer_ = timer_create(CLOCK_THREAD_CPUTIME_ID, &event, &timer_) == 0;
  }
  if (has_timer_) wind();
}

bool Ticker::Handler::install() {
  struct sigaction action{};
  sigaction(kTickSignal, nullptr, &action);
  if (action.sa_sigaction == on_signal) return true;
  if (action.sa_handler != SIG_DFL && action.sa_handler != SIG_IGN) return false;
  action = {};
  action.sa_sigaction = on_signal;
  action.sa_flags = SA_SIGINFO | SA_RESTART | SA_NODEFER;  // A jump out restores no mask.
  return sigaction(kTickSignal, &action, nullptr) == 0;
}

// Each tick winds the next, so a handler that later replaces ours gets one at most.
void Ticker::Handler::on_signal(int, siginfo_t* info, void*) {
  if (info->si_code != SI_TIMER) return;
  Ticker& ticker = *static_cast<Ticker*>(info->si_value.sival_ptr);
  const int error = errno;
  ticker.ticks_left_ = ticker.ticks_left_ - 1;
  ticker.is_wound_ = ticker.ticks_left_ > 0 ? 1 : 0;
  if (ticker.is_wound_ != 0) ticker.wind();
  ticker.action_(ticker.argument_);
  errno = error;
}

void Ticker::wind() const {
  const itimerspec once{.it_interval = {},
                        .it_value = {.tv_sec = 0, .tv_nsec = kNanosecondsPerTick}};
  timer_settime(timer_, 0, &once, nullptr);
}

}  // namespace ly
