#include "driver/tiers.h"

#include <mutex>

#include "driver/tiered_code.h"

namespace ly::driver {

Tiers::Tiers(const Options& options, int threads)
    : options_(options),
      threads_(threads),
      may_interpret_(options.tier != Tier::compiled && codegen::interpreter::has_interpreter()) {}

void Tiers::add(const std::shared_ptr<TieredCode>& code) {
  const std::lock_guard lock(mutex_);
  codes_.add(code);
}

std::vector<std::shared_ptr<TieredCode>> Tiers::living() {
  const std::lock_guard lock(mutex_);
  return codes_.living();
}

void Tiers::request_all() {
  for (const auto& code : living()) code->request_all();
}

double Tiers::wait_for_next(runtime::Caller& caller) {
  const std::vector<std::shared_ptr<TieredCode>> codes = living();
  for (const auto& code : codes) {
    if (code->pending_work().count() == 0) continue;
    Waiter waiter(caller, hooks());
    code->wait_for_any(waiter);
    break;
  }
  std::chrono::duration<double> rest{};
  for (const auto& code : codes) rest += code->pending_work();
  return rest.count();
}

void Tiers::end_round(runtime::Caller& caller) {
  round_.store(round() + 1, std::memory_order_relaxed);
  if (!is_in_loop_) return;
  is_in_loop_ = false;
  while (wait_for_next(caller) > 0) {
  }
}

}  // namespace ly::driver
