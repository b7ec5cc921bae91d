#include "runtime/disk_cache.h"

#include <gtest/gtest.h>

#include <csignal>
#include <filesystem>
#include <fstream>
#include <thread>
#include <vector>

#include "support/os/process.h"

#ifndef _WIN32
#include <sys/resource.h>
#include <unistd.h>
#endif

namespace ly::runtime {
namespace {

namespace fs = std::filesystem;
using namespace std::chrono_literals;

class DiskCacheTest : public ::testing::Test {
 protected:
  ~DiskCacheTest() override { fs::remove_all(parent); }

  std::vector<fs::path> entries() const {
    std::vector<fs::path> paths;
    for (const auto& file : fs::directory_iterator(cache.folder())) {
      if (file.path().extension() == ".kernel") paths.push_back(file);
    }
    return paths;
  }

  void age_entries() const {
    for (const auto& path : entries()) fs::last_write_time(path, fs::last_write_time(path) - 1min);
  }

#ifndef _WIN32
  /// Makes writing past `bytes` of a file fail, or kill the process if the signal is not ignored.
  static void limit_file_size(rlim_t bytes) {
    const rlimit limit{bytes, bytes};
    setrlimit(RLIMIT_FSIZE, &limit);
    const rlimit no_core{0, 0};
    setrlimit(RLIMIT_CORE, &no_core);
  }
#endif

  const fs::path parent =
      fs::temp_directory_path() / ("liangyi-cache-" + std::to_string(process_id()));
  const DiskCache cache{parent.string(), {.max_bytes = 100000}};
  const std::string value = std::string(9000, 'v');
};

TEST_F(DiskCacheTest, GivesBackWhatWasStoredUnderTheSameKeyOnly) {
  EXPECT_EQ(cache.load("a"), std::nullopt);
  cache.store("a", value);
  cache.store("../b", "");
  EXPECT_EQ(cache.load("a"), value);
  EXPECT_EQ(cache.load("../b"), "");
  EXPECT_EQ(cache.load("c"), std::nullopt);
  EXPECT_EQ(cache.usage().entries, 2);
}

TEST_F(DiskCacheTest, AnyDamageIsAMiss) {
  cache.store("a", "some bytes");
  const fs::path path = entries().at(0);
  for (std::uintmax_t at = 0, size = fs::file_size(path); at < size; ++at) {
    std::fstream(path, std::ios::in | std::ios::out)
        .seekp(static_cast<std::streamoff>(at))
        .put('~');
    EXPECT_EQ(cache.load("a"), std::nullopt) << "changed byte " << at;
    cache.store("a", "some bytes");
    fs::resize_file(path, at);
    EXPECT_EQ(cache.load("a"), std::nullopt) << "cut at " << at;
    cache.store("a", "some bytes");
    EXPECT_EQ(cache.load("a"), "some bytes");
  }
}

TEST_F(DiskCacheTest, StaysBoundedAndKeepsWhatIsUsed) {
  cache.store("used", value);
  for (int i = 0; i < 40; ++i) {
    age_entries();
    EXPECT_EQ(cache.load("used"), value);
    cache.store(std::to_string(i), value);
    EXPECT_LE(cache.usage().bytes, 100000);
  }
  EXPECT_EQ(cache.load("0"), std::nullopt);
  EXPECT_EQ(cache.load("39"), value);
}

TEST_F(DiskCacheTest, CleaningRemovesOnlyItsOwnFiles) {
  cache.store("a", value);
  std::ofstream(fs::path(cache.folder()) / "notes.txt") << "mine";
  EXPECT_EQ(cache.trim_to(0).entries, 1);
  EXPECT_EQ(cache.usage().bytes, 0);
  EXPECT_TRUE(fs::exists(fs::path(cache.folder()) / "notes.txt"));
}

TEST_F(DiskCacheTest, AFolderThatCannotBeWrittenIsAMiss) {
  std::ofstream(parent) << "a file, where the folder should be";
  cache.store("a", value);
  EXPECT_EQ(cache.load("a"), std::nullopt);
  EXPECT_EQ(cache.usage().entries, 0);
}

#ifndef _WIN32
TEST_F(DiskCacheTest, AFullDiskLeavesNothingBehind) {
  const auto store = [&] {
    std::signal(SIGXFSZ, SIG_IGN);
    limit_file_size(4000);
    cache.store("a", value);
    _exit(0);
  };
  EXPECT_EXIT(store(), ::testing::ExitedWithCode(0), "");
  EXPECT_EQ(cache.usage().bytes, 0);
}

TEST_F(DiskCacheTest, AKillInMidWriteLeavesTheOldEntry) {
  cache.store("a", "old");
  const auto store = [&] {
    limit_file_size(4000);
    cache.store("a", value);
  };
  EXPECT_EXIT(store(), ::testing::KilledBySignal(SIGXFSZ), "");
  EXPECT_EQ(cache.load("a"), "old");
  EXPECT_GT(cache.trim_to(0).bytes, 4000);
}
#endif

TEST_F(DiskCacheTest, ReadersNeverSeeAMixtureWhileOthersWriteAndTrim) {
  std::vector<std::jthread> users;
  for (int user = 0; user < 4; ++user) {
    users.emplace_back([&, user] {
      for (int turn = 0; turn < 200; ++turn) {
        const char letter = static_cast<char>('a' + (turn * (user + 1)) % 20);
        const std::string key(1, letter);
        const std::string expected(9000, letter);
        EXPECT_EQ(cache.load(key).value_or(expected), expected);
        cache.store(key, expected);
      }
    });
  }
}

}  // namespace
}  // namespace ly::runtime
