#include "support/os/cpu_limits.h"

#include <gtest/gtest.h>
#include <sched.h>
#include <unistd.h>

#include <fstream>
#include <map>
#include <string>
#include <thread>

namespace ly {
namespace {

namespace fs = std::filesystem;

using Files = std::map<std::string, std::string>;

template <class Read>
auto read_among(const Files& files, const Read& read) {
  const fs::path root = fs::temp_directory_path() / ("liangyi-cgroup-" + std::to_string(getpid()));
  for (const auto& [name, text] : files) {
    fs::create_directories((root / name).parent_path());
    std::ofstream(root / name) << text;
  }
  const auto found = read(root);
  fs::remove_all(root);
  return found;
}

std::optional<int> quota_with(const Files& files) { return read_among(files, cgroup_cpu_quota); }

TEST(CpuLimits, CountsTheLastCacheOnceForEachGroupOfCoresInUse) {
  const std::string caches = "sys/devices/system/cpu/cpu0/cache/";
  const Files files = {{caches + "index0/size", "32K\n"},
                       {caches + "index0/shared_cpu_map", "00000001,00000001\n"},
                       {caches + "index1/size", "32768K\n"},
                       {caches + "index1/shared_cpu_map", "000000ff,000000ff\n"}};
  const auto for_threads = [](int threads) {
    return [=](const fs::path& root) { return usable_cache_bytes(threads, root); };
  };
  EXPECT_EQ(read_among(files, for_threads(16)), 32 << 20);
  EXPECT_EQ(read_among(files, for_threads(17)), 64 << 20);
  EXPECT_EQ(read_among({}, for_threads(1)), std::nullopt);
}

TEST(CpuLimits, TakesTheTightestAncestorRoundedUp) {
  EXPECT_EQ(quota_with({{"proc/self/cgroup", "0::/a/b\n"},
                        {"sys/fs/cgroup/a/b/cpu.max", "max 100000\n"},
                        {"sys/fs/cgroup/a/cpu.max", "250000 100000\n"},
                        {"sys/fs/cgroup/cpu.max", "800000 100000\n"}}),
            3);
}

TEST(CpuLimits, ReadsVersionOneInsideAContainer) {
  EXPECT_EQ(quota_with({{"proc/self/cgroup", "5:cpuset:/x\n4:cpu,cpuacct:/docker/abc\n"},
                        {"sys/fs/cgroup/cpu/cpu.cfs_quota_us", "200000\n"},
                        {"sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000\n"}}),
            2);
}

TEST(CpuLimits, FindsNoneWhereThereIsNone) {
  EXPECT_EQ(quota_with({}), std::nullopt);
  EXPECT_EQ(quota_with({{"proc/self/cgroup", "nonsense\n0::/\n"},
                        {"sys/fs/cgroup/cpu.max", "max 100000\n"}}),
            std::nullopt);
}

TEST(CpuLimits, RespectsAffinity) {
  const std::jthread pinned([] {
    cpu_set_t one{};
    CPU_SET(sched_getcpu(), &one);
    ASSERT_EQ(sched_setaffinity(0, sizeof one, &one), 0);
    EXPECT_EQ(usable_cpus(), 1);
  });
}

}  // namespace
}  // namespace ly
