#include "support/os/sampler.h"

#include <ucontext.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <csignal>
#include <ctime>
#include <random>
#include <vector>

#include "support/os/fork.h"
#include "support/os/linux/signals.h"

namespace ly {
namespace {

constexpr long kPeriodNanoseconds = 1'000'000;
constexpr std::size_t kMostSamples = 4096;

std::uintptr_t next_instruction(const ucontext_t& context) {
#ifdef __x86_64__
  return static_cast<std::uintptr_t>(context.uc_mcontext.gregs[REG_RIP]);
#else
  return context.uc_mcontext.pc;
#endif
}

/// Its timer follows the wall clock, since one on CPU time fires only at the scheduler's ticks. It
/// runs on from one stretch to the next, and stops when it fires outside them.
class ThreadSampler {
 public:
  ThreadSampler() = default;
  ~ThreadSampler() {
    if (has_timer_ && generation_ == fork_generation()) timer_delete(timer_);
  }
  ThreadSampler(const ThreadSampler&) = delete;
  ThreadSampler& operator=(const ThreadSampler&) = delete;

  void start() {
    if (generation_ != fork_generation()) {  // A child inherits no timer.
      generation_ = fork_generation();
      has_timer_ = false;
      is_wound_ = 0;
    }
    count_ = 0;
    weight_ = 1;
    skipped_ = 0;
    std::atomic_signal_fence(std::memory_order_seq_cst);
    is_active_ = 1;
    if (is_wound_ != 0) return;
    is_wound_ = 1;  // Also if what follows fails, so that it is not tried again.
    // At a random phase, even a stretch that is far shorter than the period gets its share.
    if (install() && make_timer()) wind(1, kPeriodNanoseconds);
  }

  Samples stop() {
    is_active_ = 0;
    std::atomic_signal_fence(std::memory_order_seq_cst);
    return {{addresses_.data(), count_}, weight_};
  }

 private:
  static bool install() {
    struct sigaction action{};
    sigaction(SIGPROF, nullptr, &action);
    if (action.sa_sigaction == on_signal) return true;
    if (action.sa_handler != SIG_DFL && action.sa_handler != SIG_IGN) return false;
    action = {};
    action.sa_sigaction = on_signal;
    action.sa_flags = SA_SIGINFO | SA_RESTART | SA_ONSTACK;
    sigaddset(&action.sa_mask, kTickSignal);  // A tick may jump out of whatever it interrupts.
    return sigaction(SIGPROF, &action, nullptr) == 0;
  }

  bool make_timer() {
    if (has_timer_) return true;
    sigevent event{};
    event.sigev_notify = SIGEV_THREAD_ID;
    event.sigev_signo = SIGPROF;
    event.sigev_value.sival_ptr = this;
    event._sigev_un._tid = gettid();
    has_timer_ = timer_create(CLOCK_MONOTONIC, &event, &timer_) == 0;
    return has_timer_;
  }

  void wind(long least, long most) {
    const long delay = least + static_cast<long>(random_()) % (most - least);
    const itimerspec once{.it_interval = {}, .it_value = {.tv_sec = 0, .tv_nsec = delay}};
    timer_settime(timer_, 0, &once, nullptr);
  }

  static void on_signal(int, siginfo_t* info, void* context) {
    if (info->si_code != SI_TIMER) return;
    ThreadSampler& self = *static_cast<ThreadSampler*>(info->si_value.sival_ptr);
    if (self.is_active_ == 0) {
      self.is_wound_ = 0;
      return;
    }
    const int error = errno;
    self.add(next_instruction(*static_cast<const ucontext_t*>(context)));
    // An even beat could fall in step with the program's.
    self.wind(kPeriodNanoseconds * 3 / 4, kPeriodNanoseconds * 5 / 4);
    errno = error;
  }

  void add(std::uintptr_t address) {
    if (++skipped_ < weight_) return;
    skipped_ = 0;
    addresses_[count_++] = address;
    if (count_ < kMostSamples) return;
    count_ /= 2;
    weight_ *= 2;
    for (std::size_t k = 0; k < count_; ++k) addresses_[k] = addresses_[2 * k];
  }

  timer_t timer_{};
  bool has_timer_ = false;
  std::uint32_t generation_ = fork_generation();
  std::minstd_rand random_{static_cast<std::minstd_rand::result_type>(gettid())};
  volatile std::sig_atomic_t is_active_ = 0;
  volatile std::sig_atomic_t is_wound_ = 0;

  std::vector<std::uintptr_t> addresses_ = std::vector<std::uintptr_t>(kMostSamples);
  std::size_t count_ = 0;
  std::int64_t weight_ = 1;
  std::int64_t skipped_ = 0;
};

ThreadSampler& own_sampler() {
  static thread_local ThreadSampler sampler;
  return sampler;
}

}  // namespace

void start_sampling() { own_sampler().start(); }

Samples stop_sampling() { return own_sampler().stop(); }

}  // namespace ly
