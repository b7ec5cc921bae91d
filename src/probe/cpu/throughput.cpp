// The cases `fma`, `bandwidth` and `scaling`.

#include <algorithm>
#include <deque>
#include <functional>
#include <numeric>
#include <set>

#include "probe/cpu/loops.h"
#include "probe/cpu/team.h"
#include "probe/registry.h"
#include "support/format.h"

namespace ly::probe {
namespace {

std::vector<int> first_cpus(const Context& context, int threads) {
  std::vector<int> cpus = context.cpus();
  cpus.resize(static_cast<std::size_t>(threads));
  return cpus;
}

class Fma : public Workload {
 public:
  Fma(const Context& context, Peak peak, int threads)
      : peak_(peak), cpus_(first_cpus(context, threads)), growth_(cpus_.size()) {}

  Sample run(std::int64_t repeats) override {
    const double seconds =
        run_pinned(cpus_, [&](std::size_t k) { growth_[k] += peak_.run(repeats); });
    const std::int64_t steps = repeats * kStepsInRound * peak_.accumulators;
    expected_ += steps;
    return {seconds, 2.0 * double(steps) * double(cpus_.size())};
  }

  bool is_correct() override { return std::ranges::count(growth_, expected_) == std::ssize(cpus_); }

 private:
  Peak peak_;
  std::vector<int> cpus_;
  std::vector<std::int64_t> growth_;
  std::int64_t expected_ = 0;
};

enum class Access : std::uint8_t { read, write, copy, update, streaming_write, streaming_copy };

/// One thread's share of a working set. A copy goes from its first half to its second.
class Stream {
 public:
  Stream(Access access, std::int64_t bytes)
      : access_(access), pages_(bytes), words_(pages_.as<Word>()) {}

  void fill() { std::iota(words_.begin(), words_.end(), Word{0}); }
  void evict() const { probe::evict(words_); }

  void run(std::int64_t passes) {
    const Loops& loops = widest_loops();
    switch (access_) {
      case Access::read: sum_ += loops.read(words_, passes); break;
      case Access::write: loops.write(words_, passes_ + 1, passes); break;
      case Access::copy: loops.copy(second_half(), words_.data(), passes_ + 1, passes); break;
      case Access::update: loops.update(words_, passes); break;
      case Access::streaming_write: stream(words_, nullptr, passes_ + 1, passes); break;
      case Access::streaming_copy: stream(second_half(), words_.data(), passes_ + 1, passes); break;
    }
    passes_ += static_cast<Word>(passes);
  }

  bool is_correct() const {
    const Word count = words_.size();
    if (access_ == Access::read) return sum_ == count / 2 * (count - 1) * passes_;
    const Word slope = access_ == Access::write || access_ == Access::streaming_write ? 0 : 1;
    const bool copies = access_ == Access::copy || access_ == Access::streaming_copy;
    const std::span<Word> stored = copies ? second_half() : words_;
    for (Word k = 0; k < stored.size(); ++k) {
      if (stored[k] != slope * k + passes_) return false;
    }
    return true;
  }

 private:
  std::span<Word> second_half() const { return words_.subspan(words_.size() / 2); }

  Access access_;
  Pages pages_;
  std::span<Word> words_;
  Word passes_ = 0;
  Word sum_ = 0;
};

/// Counts the bytes that the program reads and writes, and not those that a cache fetches in order
/// to overwrite them.
class Bandwidth : public Workload {
 public:
  Bandwidth(const Context& context, Access access, std::int64_t bytes, int threads, bool is_cold)
      : cpus_(first_cpus(context, threads)), is_cold_(is_cold) {
    context.require_memory(bytes);
    constexpr std::int64_t kGrain = 2 * kStreamBlockBytes;
    const std::int64_t share = bytes / threads / kGrain * kGrain;
    if (share < bytes / threads * 9 / 10 || share == 0) {
      throw Skipped(strf("{} is too small to divide among {} threads", size_name(bytes), threads));
    }
    bytes_in_pass_ = double(share * threads * (access == Access::update ? 2 : 1));
    for (int k = 0; k < threads; ++k) streams_.emplace_back(access, share);
    run_pinned(cpus_, [&](std::size_t k) { streams_[k].fill(); });
  }

  Sample run(std::int64_t repeats) override {
    const double seconds =
        is_cold_ ? run_cold(repeats)
                 : run_pinned(cpus_, [&](std::size_t k) { streams_[k].run(repeats); });
    return {seconds, bytes_in_pass_ * double(repeats)};
  }

  bool is_correct() override { return std::ranges::all_of(streams_, &Stream::is_correct); }

 private:
  double run_cold(std::int64_t repeats) {
    double seconds = 0;
    run_pinned(cpus_, [&](std::size_t k) {
      for (std::int64_t repeat = 0; repeat < repeats; ++repeat) {
        streams_[k].evict();
        const Stopwatch watch;
        streams_[k].run(1);
        seconds += watch.seconds();
      }
    });
    return seconds;
  }

  std::vector<int> cpus_;  ///< Only one when cold.
  bool is_cold_;
  double bytes_in_pass_ = 0;
  std::deque<Stream> streams_;
};

Case fma_case(const Context& context, std::string group, std::string variant, Peak peak,
              int threads) {
  return case_of<Fma>({Kind::cpu, std::move(group), std::move(variant), Unit::gflops, 0, threads},
                      std::cref(context), peak, threads);
}

Case bandwidth_case(const Context& context, std::string group, std::string variant, Access access,
                    std::int64_t bytes, int threads, bool is_cold = false) {
  return case_of<Bandwidth>(
      {Kind::cpu, std::move(group), std::move(variant), Unit::gb_per_s, bytes, threads},
      std::cref(context), access, bytes, threads, is_cold);
}

void add_fma(const Context& context, std::vector<Case>& cases) {
  for (const int threads : context.one_and_all()) {
    cases.push_back(fma_case(context, "fma", "f32", widest_loops().f32, threads));
    cases.push_back(fma_case(context, "fma", "f64", widest_loops().f64, threads));
  }
}

void add_bandwidth(const Context& context, std::vector<Case>& cases) {
  const auto add_sweep = [&](const std::string& variant, Access access, int threads, bool is_cold) {
    constexpr std::int64_t kSmallestStreamed = std::int64_t{16} << 20;  // Caches do better below.
    for (const std::int64_t bytes : context.sweep()) {
      if (access >= Access::streaming_write && bytes < kSmallestStreamed) continue;
      cases.push_back(
          bandwidth_case(context, "bandwidth", variant, access, bytes, threads, is_cold));
    }
  };
  for (const auto& [access, name] : {std::pair{Access::read, "read"},
                                     {Access::write, "write"},
                                     {Access::copy, "copy"},
                                     {Access::update, "update"}}) {
    for (const int threads : context.one_and_all()) {
      add_sweep(strf("{}/warm", name), access, threads, /*is_cold=*/false);
    }
    if (access != Access::update) add_sweep(strf("{}/cold", name), access, 1, /*is_cold=*/true);
  }
  for (const int threads : context.one_and_all()) {
    add_sweep("write/streaming", Access::streaming_write, threads, /*is_cold=*/false);
    add_sweep("copy/streaming", Access::streaming_copy, threads, /*is_cold=*/false);
  }
}

void add_scaling(const Context& context, std::vector<Case>& cases) {
  const int all = context.one_and_all().back();
  std::set<int> counts = {all, std::min(all, physical_cores(context.host.cpus))};
  for (int power = 1; power < all; power *= 2) counts.insert({power, std::min(all, power * 3 / 2)});
  for (const int threads : counts) {
    cases.push_back(fma_case(context, "scaling", "fma", widest_loops().f32, threads));
  }
  for (const int threads : counts) {
    cases.push_back(
        bandwidth_case(context, "scaling", "read", Access::read, context.sweep().back(), threads));
  }
}

const Registration kFma(Kind::cpu, "fma", add_fma);
const Registration kBandwidth(Kind::cpu, "bandwidth", add_bandwidth);
const Registration kScaling(Kind::cpu, "scaling", add_scaling);

}  // namespace
}  // namespace ly::probe
