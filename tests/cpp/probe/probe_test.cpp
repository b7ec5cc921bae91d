#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <numeric>
#include <thread>

#include "probe/cpu/loops.h"
#include "probe/cpu/team.h"
#include "probe/findings.h"
#include "probe/measure.h"
#include "probe/registry.h"
#include "support/format.h"
#include "support/os/process.h"

namespace ly::probe {
namespace {

using Numbers = std::vector<int>;

#ifdef __linux__
namespace fs = std::filesystem;

/// A folder with the parts of /sys and /proc that a test puts there.
class MadeUpSystem {
 public:
  MadeUpSystem() : root_(fs::temp_directory_path() / strf("probe-test-{}", process_id())) {}
  ~MadeUpSystem() { fs::remove_all(root_); }

  void put(const std::string& path, const std::string& text) const {
    fs::create_directories((root_ / path).parent_path());
    std::ofstream(root_ / path) << text << '\n';
  }

  void put(int cpu, const std::string& path, const std::string& text) const {
    put(strf("sys/devices/system/cpu/cpu{}/{}", cpu, path), text);
  }

  void siblings(const std::vector<std::string>& lists) const {
    for (std::size_t k = 0; k < lists.size(); ++k) {
      put(static_cast<int>(k), "topology/thread_siblings_list", lists[k]);
    }
  }

  HostDescription host(const Numbers& allowed) const { return describe_host(allowed, root_); }
  Numbers order(const Numbers& allowed) const { return pinning_order(host(allowed).cpus); }

 private:
  fs::path root_;
};

TEST(Topology, NeighbouringSiblingsComeLast) {
  const MadeUpSystem system;
  system.siblings({"0-1", "0-1", "2-3", "2-3", "4-5", "4-5"});
  EXPECT_EQ(system.order({0, 1, 2, 3, 4, 5}), (Numbers{0, 2, 4, 1, 3, 5}));
  EXPECT_EQ(physical_cores(system.host({0, 1, 2, 3, 4, 5}).cpus), 3);
}

TEST(Topology, FourSiblingsGoRoundByRound) {
  const MadeUpSystem system;
  system.siblings({"0-3", "0-3", "0-3", "0-3", "4-7", "4-7", "4-7", "4-7"});
  EXPECT_EQ(system.order({0, 1, 2, 3, 4, 5, 6, 7}), (Numbers{0, 4, 1, 5, 2, 6, 3, 7}));
}

TEST(Topology, APackageFillsBeforeTheNext) {
  const MadeUpSystem system;
  system.siblings({"0,4", "1,5", "2,6", "3,7", "0,4", "1,5", "2,6", "3,7"});
  for (int cpu = 0; cpu < 8; ++cpu) {
    system.put(cpu, "topology/physical_package_id", std::to_string(cpu % 2));
  }
  EXPECT_EQ(system.order({0, 1, 2, 3, 4, 5, 6, 7}), (Numbers{0, 2, 1, 3, 4, 6, 5, 7}));
}

TEST(Topology, ASiblingStandsInForOneThatIsNotAllowed) {
  const MadeUpSystem system;
  system.siblings({"0-1", "0-1", "2-3", "2-3", "4-5", "4-5"});
  EXPECT_EQ(system.order({0, 1, 3, 5}), (Numbers{0, 3, 5, 1}));
}

TEST(Topology, SlowCoresComeBetweenFastOnesAndTheirSiblings) {
  const MadeUpSystem system;
  system.siblings({"0", "1", "2-3", "2-3", "4-5", "4-5"});
  const Numbers megahertz = {3600, 3600, 4900, 4900, 5000, 5000};
  for (int cpu = 0; cpu < 6; ++cpu) {
    system.put(cpu, "cpufreq/cpuinfo_max_freq", std::to_string(1000 * megahertz[cpu]));
  }
  EXPECT_EQ(system.order({0, 1, 2, 3, 4, 5}), (Numbers{2, 4, 0, 1, 3, 5}));
}

TEST(Topology, WithNoFilesEachCpuIsACore) {
  const HostDescription host = MadeUpSystem().host({3, 7});
  EXPECT_EQ(pinning_order(host.cpus), (Numbers{3, 7}));
  EXPECT_EQ(physical_cores(host.cpus), 2);
  EXPECT_FALSE(host.governor || host.megahertz);
}

TEST(Host, ReadsFrequencyCachesAndLimits) {
  const MadeUpSystem system;
  system.put("proc/cpuinfo", "model\t: 1\nmodel name\t: Made up: 9000\ncpu MHz\t: 1");
  system.put("proc/meminfo", "MemTotal: 8388608 kB\nMemFree: 1 kB\nMemAvailable: 4194304 kB");
  system.put("proc/self/cgroup", "0::/job/step");
  system.put("sys/fs/cgroup/job/memory.max", std::to_string(kGB));
  system.put("sys/fs/cgroup/job/step/memory.max", "max");
  system.put("sys/fs/cgroup/job/cpu.max", "100000 100000");
  system.put(0, "cpufreq/scaling_cur_freq", "3500000");
  system.put(0, "cpufreq/scaling_governor", "powersave");
  for (const int cpu : {0, 1}) {
    int index = 0;
    for (const auto& [level, type, size] :
         {std::tuple{"1", "Data", "48K"}, {"1", "Instruction", "32K"}, {"2", "Unified", "2048K"}}) {
      const std::string cache = strf("cache/index{}/", index++);
      system.put(cpu, cache + "level", level);
      system.put(cpu, cache + "type", type);
      system.put(cpu, cache + "size", size);
      system.put(cpu, cache + "shared_cpu_list", std::to_string(cpu));
    }
  }
  const HostDescription host = system.host({0, 1});
  EXPECT_EQ(host.processor, "Made up: 9000");
  EXPECT_EQ(host.megahertz, 3500);
  EXPECT_EQ(host.governor, "powersave");
  EXPECT_EQ(host.cache_bytes, (std::vector{48 * kKB, 2 * kMB}));
  EXPECT_EQ(host.last_cache_bytes, 4 * kMB);
  EXPECT_EQ(host.memory_bytes, 8 * kGB);
  EXPECT_EQ(host.free_memory_bytes, kGB);
  EXPECT_EQ(host.usable_threads, 1);
}
#endif

#ifndef __APPLE__
TEST(Team, EachThreadRunsOnItsCpu) {
  Numbers cpus = allowed_cpus();
  std::ranges::reverse(cpus);
  std::vector<Numbers> seen(cpus.size());
  run_pinned(cpus, [&](std::size_t k) { seen[k] = allowed_cpus(); });
  for (std::size_t k = 0; k < cpus.size(); ++k) EXPECT_EQ(seen[k], Numbers{cpus[k]});
  EXPECT_THROW(run_pinned({cpus[0], 8191}, [](std::size_t) {}), Skipped);
}
#endif

TEST(Statistics, AreThoseOfASample) {
  const Statistics s = summarize({9, 2, 4, 4, 5, 5, 7, 4});
  EXPECT_DOUBLE_EQ(s.median, 4.5);
  EXPECT_DOUBLE_EQ(s.mean, 5);
  EXPECT_DOUBLE_EQ(s.deviation, std::sqrt(32.0 / 7));
  EXPECT_DOUBLE_EQ(summarize({3, 1, 8}).median, 3);
  EXPECT_FALSE(summarize({7}).is_noisy());
  EXPECT_FALSE(summarize({90.1, 100, 109.9}).is_noisy());
  EXPECT_TRUE(summarize({89.9, 100, 110.1}).is_noisy());
}

/// Says that a repeat takes a millisecond, and does 4 million pieces of work.
struct Scripted : Workload {
  Scripted(bool is_right, int* alive) : is_right(is_right), alive(alive) {
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
    ++*alive;
  }
  ~Scripted() override { --*alive; }
  Sample run(std::int64_t repeats) override {
    const double seconds = 1e-3 * double(repeats);
    return {seconds, 4e6 * double(repeats), {{"most", 0.75 * seconds}}};
  }
  bool is_correct() override { return is_right; }

  bool is_right;
  int* alive;
};

TEST(Measure, TimesOnlyTheRunsAndThenChecksAndTearsDown) {
  const Settings settings{.runs = 3, .warmup_ms = 0};
  int alive = 0;
  const Result rate = measure(case_of<Scripted>({.unit = Unit::gflops}, true, &alive), settings);
  ASSERT_EQ(rate.samples.size(), 3U);
  EXPECT_DOUBLE_EQ(rate.statistics.mean, 4);

  const Result time =
      measure(case_of<Scripted>({.unit = Unit::nanoseconds}, true, &alive), settings);
  EXPECT_DOUBLE_EQ(time.statistics.median, 0.25);
  EXPECT_DOUBLE_EQ(time.phases.at(0).second.at(2), 0.1875);

  const Result wrong = measure(case_of<Scripted>({}, false, &alive), settings);
  EXPECT_EQ(wrong.status, Status::failed);
  EXPECT_TRUE(wrong.samples.empty());
  EXPECT_EQ(alive, 0);
}

TEST(Loops, EverySetOfInstructionsDoesAllOfItsWork) {
  for (const Loops& loops : supported_loops()) {
    SCOPED_TRACE(loops.name);
    EXPECT_EQ(loops.f32.run(3), 3 * kStepsInRound * loops.f32.accumulators);
    EXPECT_EQ(loops.f64.run(2), 2 * kStepsInRound * loops.f64.accumulators);
    EXPECT_EQ(loops.f32.accumulators, 2 * loops.f64.accumulators);

    const Pages pages(3 * kKB);
    const auto first = pages.as<Word>().first(128);
    const auto second = pages.as<Word>().subspan(128, 128);
    std::iota(first.begin(), first.end(), Word{0});
    EXPECT_EQ(loops.read(first, 5), 5U * 127 * 64);
    loops.write(second, 10, 3);
    EXPECT_EQ(std::ranges::count(second, 12), 128);
    loops.copy(second, first.data(), 10, 2);
    loops.update(second, 4);
    evict(second);
    EXPECT_TRUE(std::ranges::equal(first, second, [](Word a, Word b) { return a + 15 == b; }));
    EXPECT_EQ(std::ranges::count(pages.as<Word>().last(128), 0), 128);

    constexpr std::size_t n = kMatrixBlock;  // One strip, so b is its own panel.
    const Pages matrices(3 * n * n * sizeof(float));
    float* a = matrices.as<float>().data();
    float* b = a + n * n;
    float* c = b + n * n;
    for (std::size_t k = 0; k < 2 * n * n; ++k) a[k] = float(k * k % 7);
    loops.multiply(a, b, c, n, 0, n);
    for (std::size_t k = 0; k < n * n; ++k) {
      float sum = 0;
      for (std::size_t j = 0; j < n; ++j) sum += a[k / n * n + j] * b[j * n + k % n];
      ASSERT_EQ(c[k], sum);
    }
  }
}

Result result_of(Label label, double value) {
  return {.label = std::move(label), .samples = {value}, .statistics = {value, value, 0}};
}

/// Each value is for twice the size of the last.
std::vector<Result> sweep_of(std::int64_t first, const std::vector<double>& gb_per_s,
                             const std::vector<double>& nanoseconds = {}) {
  std::vector<Result> results;
  for (std::size_t k = 0; k < gb_per_s.size(); ++k) {
    const std::int64_t bytes = first << k;
    results.push_back(
        result_of({Kind::cpu, "bandwidth", "read/warm", Unit::gb_per_s, bytes, 1}, gb_per_s[k]));
    if (nanoseconds.empty()) continue;
    results.push_back(
        result_of({Kind::cpu, "latency", "", Unit::nanoseconds, bytes, 1}, nanoseconds[k]));
  }
  return results;
}

std::string levels_of(const std::vector<Result>& results, std::int64_t last_cache = 32 * kMB) {
  std::string text;
  for (const MemoryLevel& level : infer_levels(results, last_cache)) {
    text += strf("{} {} {}; ", level.name, size_name(level.largest_bytes), level.gb_per_s);
  }
  return text;
}

TEST(Levels, AreThePlateausOfTheCurve) {
  EXPECT_EQ(levels_of(sweep_of(
                8 * kKB, {200, 200, 198, 100, 99, 98, 90, 60, 60, 59, 58, 45, 20, 12, 12, 12})),
            "L1 32KB 200; L2 512KB 99; L3 16MB 60; memory 256MB 12; ");
}

TEST(Levels, ADisturbedPointMakesNoLevel) {
  EXPECT_EQ(levels_of(sweep_of(8 * kKB, {200, 120, 200, 100, 100, 40, 100, 100, 10, 10, 10}), kMB),
            "L1 32KB 120; L2 1MB 40; memory 8MB 10; ");
}

TEST(Levels, LatencyShowsAStepThatPrefetchingHides) {
  const std::vector<double> rates = {200, 200, 200, 90, 90, 90, 80, 80, 80, 10, 10};
  EXPECT_EQ(levels_of(sweep_of(8 * kKB, rates), kMB), "L1 32KB 200; L2 2MB 90; memory 8MB 10; ");
  EXPECT_EQ(levels_of(sweep_of(8 * kKB, rates, {1, 1, 1, 4, 4, 4, 14, 14, 14, 90, 90}), kMB),
            "L1 32KB 200; L2 256KB 90; L3 2MB 80; memory 8MB 10; ");
}

TEST(Levels, APartOfTheCurveClaimsNoMoreThanItShows) {
  EXPECT_EQ(levels_of(sweep_of(256 * kKB, {90, 90, 50, 50})), "level 512KB 90; level 2MB 50; ");
  EXPECT_EQ(levels_of(sweep_of(8 * kKB, {200, 100})), "");
}

std::optional<int> crossover_of(const std::vector<double>& device_times) {
  std::vector<Result> results;
  for (std::size_t k = 0; k < device_times.size(); ++k) {
    Label label{Kind::transfer, "matmul", "", Unit::milliseconds, matmul_bytes(64 << k)};
    results.push_back(result_of(label, 10));
    label.device = "cuda:0";
    results.push_back(result_of(label, device_times[k]));
  }
  return find_crossovers(results).at(0).order;
}

TEST(Crossover, IsWhereTheDeviceWinsForGood) {
  EXPECT_EQ(crossover_of({30, 20, 9, 2}), 256);
  EXPECT_EQ(crossover_of({9, 11, 11, 2}), 512);
  EXPECT_EQ(crossover_of({1, 1}), 64);
  EXPECT_EQ(crossover_of({30, 9, 11}), std::nullopt);
}

/// A device that takes its time and computes nothing, and may copy nothing either.
class IdleGpu : public Gpu {
 public:
  explicit IdleGpu(bool copies) : copies_(copies) {
    info_ = {
        .id = "idle:0", .memory_bytes = 24 * kMB, .largest_allocation = kGB, .filling_threads = 64};
  }

  std::unique_ptr<Buffer> make_buffer(std::int64_t bytes, bool) override {
    return std::make_unique<Memory>(bytes);
  }
  void copy(const Buffer& to, const Buffer& from, std::int64_t at, std::int64_t bytes,
            Lane) override {
    move(&to.as<char>()[at], &from.as<char>()[at], bytes);
  }
  void launch(Shader, const Buffers&, const ShaderArguments&) override {}
  void finish() override { std::this_thread::sleep_for(std::chrono::microseconds(100)); }
  void upload(const Buffer& to, std::span<const std::byte> from) override {
    move(to.host, from.data(), from.size());
  }
  void download(std::span<std::byte> to, const Buffer& from) override {
    move(to.data(), from.host, to.size());
  }
  double time(FunctionRef<void()> enqueue) override {
    enqueue();
    return 1;
  }

 private:
  struct Memory : Buffer {
    explicit Memory(std::int64_t size) : pages(size) {
      bytes = size;
      host = pages.as<char>().data();
    }
    Pages pages;
  };

  void move(void* to, const void* from, std::size_t bytes) const {
    if (copies_) std::memcpy(to, from, bytes);
  }

  bool copies_;
};

std::vector<Result> results_on_idle_gpu(bool copies, SizeRange sizes, const std::string& filter) {
  const Settings settings{
      .sizes = sizes, .runs = 1, .warmup_ms = 0, .filters = {filter}, .overlap = true};
  const HostDescription host = describe_host(allowed_cpus());
  Devices devices;
  devices.found.push_back(std::make_unique<IdleGpu>(copies));
  const Context context{settings, host, devices};
  std::vector<Result> results;
  for (const Case& each : select_cases(context, {})) results.push_back(measure(each, settings));
  return results;
}

TEST(DeviceCases, NoticeWorkThatWasNotDone) {
  for (const bool copies : {true, false}) {
    const std::vector<Result> results = results_on_idle_gpu(copies, {12 * kKB, 12 * kKB}, "idle:0");
    EXPECT_EQ(results.size(), 18U);
    for (const Result& result : results) {
      const bool only_copies = result.label.group == "copy" || result.label.group == "latency";
      EXPECT_EQ(result.reason, copies && only_copies ? "" : "it computed a wrong result")
          << result.label.name();
    }
  }
}

TEST(DeviceCases, SkipCopiesThatDoNotFit) {
  const auto results = results_on_idle_gpu(true, {kMB, 16 * kMB}, "copy/to_host/pinned");
  ASSERT_EQ(results.size(), 2U);
  EXPECT_EQ(results[0].status, Status::ok);
  EXPECT_EQ(results[1].status, Status::skipped);
  EXPECT_EQ(results[1].reason, "the device has room for buffers of only 8 MB");
}

}  // namespace
}  // namespace ly::probe
