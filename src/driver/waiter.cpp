#include "driver/waiter.h"

#include <algorithm>
#include <map>
#include <memory>
#include <tuple>
#include <vector>

#include "support/format.h"

namespace ly::driver {
namespace {

constexpr std::chrono::milliseconds kTurnInterval{20};
constexpr double kLongSeconds = 2;
constexpr std::size_t kLinesToName = 3;

}  // namespace

Waiter::Waiter(runtime::Caller& caller, const Hooks& hooks) : caller_(caller), hooks_(hooks) {
  caller_.unlock();
}

Waiter::~Waiter() { caller_.relock(); }

double Waiter::seconds() const {
  return std::chrono::duration<double>(runtime::Clock::now() - start_).count();
}

void Waiter::check_interrupt() {
  caller_.relock();
  const auto unlock = [](runtime::Caller* caller) { caller->unlock(); };
  const std::unique_ptr<runtime::Caller, decltype(unlock)> locked(&caller_, unlock);
  caller_.check_interrupt();
}

bool Waiter::wait(CompileJob& job, FunctionRef<std::string()> size) {
  job.hurry();
  while (!job.wait_for(kTurnInterval)) {
    check_interrupt();
    if (job.is_lost()) return false;
    if (seconds() > kLongSeconds && hooks_.slow && !std::exchange(has_told_, true)) {
      hooks_.slow(size());
    }
  }
  if (const std::exception_ptr failure = job.failure()) std::rethrow_exception(failure);
  return true;
}

std::string describe_size(const ir::Kernel& kernel) {
  std::vector<std::int64_t> by_location(kernel.locations.size());
  ir::walk(kernel, [&](ir::Value, const ir::Inst& inst) { ++by_location[inst.location]; });
  std::map<std::tuple<std::string, int, std::string>, std::int64_t> by_line;
  std::int64_t total = 0;
  for (std::size_t k = 0; k < by_location.size(); ++k) {
    const SourceLocation& where = kernel.locations[k];
    total += by_location[k];
    if (where.line != 0) by_line[{where.file, where.line, where.function}] += by_location[k];
  }
  std::vector<std::pair<decltype(by_line)::key_type, std::int64_t>> lines(by_line.begin(),
                                                                          by_line.end());
  std::ranges::sort(lines, {},
                    [](const auto& line) { return std::pair(-line.second, line.first); });
  lines.resize(std::min(lines.size(), kLinesToName));

  std::string text =
      strf("the kernel {} is slow to compile: it has {} instructions", kernel.name, total);
  for (const auto& [place, count] : lines) {
    const auto& [file, line, function] = place;
    if (count == 0) break;
    text += strf("\n  {:3}% from {}:{}, in {}", 100 * count / total, file, line, function);
  }
  return text;
}

}  // namespace ly::driver
