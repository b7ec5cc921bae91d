// What every system's sources in support/os must do.

#include <gtest/gtest.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <filesystem>
#include <thread>

#include "support/float_mode.h"
#include "support/os/build_id.h"
#include "support/os/code_pages.h"
#include "support/os/cpu_limits.h"
#include "support/os/cpu_times.h"
#include "support/os/fault_guard.h"
#include "support/os/file.h"
#include "support/os/futex.h"
#include "support/os/growing_pages.h"
#include "support/os/host.h"
#include "support/os/library.h"
#include "support/os/pages.h"
#include "support/os/process.h"
#include "support/os/thread.h"
#include "support/os/thread_clock.h"

namespace ly {
namespace {

namespace fs = std::filesystem;
using namespace std::chrono_literals;
using namespace std::string_view_literals;

constexpr std::size_t kMebibyte = std::size_t{1} << 20U;

#ifdef __x86_64__
constexpr auto kReturnSeven = "\xb8\x07\x00\x00\x00\xc3"sv;
#else
constexpr auto kReturnSeven = "\xe0\x00\x80\x52\xc0\x03\x5f\xd6"sv;
#endif

TEST(CodePages, RunOnAnyThreadAndCannotBeWritten) {
  constexpr std::size_t kStart = 16;  // UBSan reads the bytes before a function.
  const std::string code = std::string(kStart, '\0').append(kReturnSeven);
  std::byte* const pages = map_code_pages(code.size());
  ASSERT_TRUE(publish_code(pages, code));
  std::thread([&] { EXPECT_EQ(reinterpret_cast<int (*)()>(pages + kStart)(), 7); }).join();
  install_fault_handler();
  EXPECT_EQ(run_guarded([&] { *reinterpret_cast<volatile char*>(pages) = 1; }), Ending::faulted);
  unmap_pages(pages, code.size());
}

TEST(Pages, AReservationIsZeroWhereverItIsTouched) {
  constexpr std::size_t kBytes = 1024 * kMebibyte;
  auto* const pages = map_pages(kBytes, /*only_reserve=*/true);
  ASSERT_NE(pages, nullptr);
  volatile char* const bytes = reinterpret_cast<char*>(pages);
  EXPECT_EQ(bytes[kBytes - 1], 0);
  install_fault_handler();
  EXPECT_EQ(run_guarded([&] { bytes[kBytes / 2] = 3; }), Ending::returned);
  EXPECT_EQ(bytes[kBytes / 2], 3);
  unmap_pages(pages, kBytes);
  EXPECT_GE(machine_memory_bytes(), physical_memory_bytes() / 2);
}

TEST(Pages, APoolGrowsInPlace) {
  constexpr std::size_t kBytes = 4096 * kMebibyte;
  std::byte* const pool = set_aside_pages(kBytes);
  ASSERT_NE(pool, nullptr);
  ASSERT_TRUE(commit_pages(pool, kMebibyte));
  pool[5] = std::byte{9};
  ASSERT_TRUE(commit_pages(pool, 9 * kMebibyte));
  EXPECT_EQ(pool[5], std::byte{9});
  EXPECT_EQ(pool[9 * kMebibyte - 1], std::byte{0});
  release_pages(pool, kBytes);
}

[[gnu::no_sanitize_address]] int descend(int levels) {
  volatile char frame[1000];
  frame[0] = 1;
  return levels == 0 ? 0 : descend(levels - 1) + frame[0];
}

TEST(DeepStack, HoldsWhatAThreadsWouldNotAndReportsItsEnd) {
  install_fault_handler();
  const FloatModeScope flushing(FloatMode::standard(true));
  for (const int levels : {20'000, 10'000'000, 10'000'000, 20'000}) {
    Ending ending = Ending::left;
    int reached = 0;
    ASSERT_TRUE(run_on_deep_stack(32 * kMebibyte, [&](StackEnd end) {
      EXPECT_EQ(FloatMode::current(), FloatMode::standard(true));
      ending = run_guarded([&] { reached = descend(levels); }, nullptr, end);
    }));
    EXPECT_EQ(ending, levels == 20'000 ? Ending::returned : Ending::overflowed);
    EXPECT_EQ(reached, levels == 20'000 ? levels : 0);
  }
}

TEST(Guard, LeavesAnEndlessLoopWhenAskedOnAnyThread) {
  const auto loop_until_the_third_pause = [] {
    int pauses = 0;
    const auto is_third = [&] { return ++pauses == 3; };
    const FunctionRef<bool()> should_leave = is_third;
    const auto spin = [] {
      for (volatile bool goes_on = true; goes_on;) {
      }
    };
    EXPECT_EQ(run_guarded(spin, &should_leave), Ending::left);
    EXPECT_EQ(pauses, 3);
  };
  loop_until_the_third_pause();
  std::thread(loop_until_the_third_pause).join();
  run_on_deep_stack(kMebibyte, [&](StackEnd) { loop_until_the_third_pause(); });
}

#ifdef __x86_64__
TEST(Guard, APauseKeepsRegistersAndFlags) {
  if (!__builtin_cpu_supports("avx2")) GTEST_SKIP() << "it needs AVX2";
  volatile int pauses_left = 4;
  const auto clobber = [&] {
    asm volatile("vzeroall; xorl %%r10d, %%r10d" ::
                     : "r10", "xmm0", "xmm1", "xmm2", "xmm3", "xmm4", "xmm5", "xmm6", "xmm7",
                       "xmm8", "xmm9", "xmm10", "xmm11", "xmm12", "xmm13", "xmm14", "xmm15");
    pauses_left = pauses_left - 1;
    return false;
  };
  const FunctionRef<bool()> should_leave = clobber;
  unsigned kept = 0;
  const auto hold = [&] {
    asm volatile(R"(
      vpcmpeqb %%ymm3, %%ymm3, %%ymm3
      movl $-1, %%r10d
      1: cmpl $0, %1
      jg 1b
      vpmovmskb %%ymm3, %0
      andl %%r10d, %0)"
                 : "=r"(kept)
                 : "m"(pauses_left)
                 : "r10", "xmm3", "cc", "memory");
  };
  EXPECT_EQ(run_guarded(hold, &should_leave), Ending::returned);
  EXPECT_LE(pauses_left, 0);
  EXPECT_EQ(kept, ~0U);
}
#endif

TEST(Guard, OrdinaryCodeWithinItIsNeverPaused) {
  bool is_ordinary = false;
  const auto note = [&] { return is_ordinary; };
  const FunctionRef<bool()> should_leave = note;
  bool has_finished = false;
  const auto code = [&] {
    {
      const Unguarded unguarded;
      is_ordinary = true;
      for (const auto start = time_of_this_thread(); time_of_this_thread() - start < 100ms;) {
      }
      has_finished = true;
    }
    leave_guarded();
  };
  EXPECT_EQ(run_guarded(code, &should_leave), Ending::left);
  EXPECT_TRUE(has_finished);
}

TEST(Threads, AWorkerHasItsStackAndWakesItsWaiter) {
  std::atomic<std::uint32_t> word = 0;
  futex_wait(word, 0, 1ms);
  futex_wait(word, 1);
  const auto work = [](void* argument) -> void* {
    auto& shared = *static_cast<std::atomic<std::uint32_t>*>(argument);
    name_this_thread("worker");
    shared = descend(10'000);
    futex_wake_all(shared);
    return nullptr;
  };
  const auto worker = start_worker_thread(work, &word, 32 * kMebibyte);
  ASSERT_TRUE(worker);
  while (word == 0) futex_wait(word, 0);
  join_thread(*worker);
  EXPECT_EQ(word, 10'000U);
}

TEST(Host, DescribesTheCpusThatMayBeUsed) {
  const std::vector<int> allowed = allowed_cpus();
  const HostDescription host = describe_host(allowed);
  std::vector<int> order = pinning_order(host.cpus);
  std::ranges::sort(order);
  EXPECT_EQ(order, allowed);
  EXPECT_EQ(host.usable_threads, usable_cpus());
  EXPECT_FALSE(host.system.empty() || host.processor.empty());
  EXPECT_GT(host.free_memory_bytes, 0);
  EXPECT_LE(host.free_memory_bytes, host.memory_bytes);
  EXPECT_FALSE(read_cpu_times().processes.contains(process_id()));
  std::thread([&] {
    EXPECT_FALSE(pin_this_thread(8191));
    EXPECT_TRUE(pin_this_thread(allowed.back()));
  }).join();
}

TEST(Libraries, AreFoundOrSayWhyNot) {
  const auto length =
      reinterpret_cast<std::size_t (*)(const char*)>(find_symbol_in_process("strlen"));
  ASSERT_NE(length, nullptr);
  EXPECT_EQ(length("four"), 4U);
  EXPECT_EQ(open_library("no-such-library"), nullptr);
  EXPECT_FALSE(library_error().empty());
#ifndef __linux__  // There it depends on the linker's options.
  EXPECT_FALSE(build_id().empty());
#endif
}

class Files : public testing::Test {
 protected:
  Files() { EXPECT_TRUE(make_unique_folder(folder)); }
  ~Files() override { fs::remove_all(folder); }

  std::string contents(const std::string& of) const {
    const File file(of, File::kRead);
    std::string text(file.size_if_trusted().value_or(0), '\0');
    return file.read_all(text) ? text : "cannot be read";
  }

  std::string folder = temporary_folder() + "/liangyi-é中-";
};

TEST_F(Files, AppendResizeAndReplace) {
  const std::string path = folder + "/log";
  EXPECT_FALSE(File(path, File::kAppend).is_open());
  EXPECT_EQ(errno, ENOENT);
  {
    const File first(path, File::kAppend | File::kCreate);
    const File second(path, File::kAppend | File::kNoLinks);
    EXPECT_TRUE(first.write_all("a\n") && second.write_all("b") && first.write_all("cd"));
    EXPECT_EQ(second.seek_end(), 5);
    EXPECT_TRUE(second.resize(4));
  }
  EXPECT_EQ(contents(path), "a\nbc");

  std::string draft = folder + "/draft-";
  const File file = File::create_unique(draft);
  EXPECT_TRUE(file.take_over_from(path) && file.write_all("new") && rename_over(draft, path));
  EXPECT_EQ(contents(path), "new");
  EXPECT_TRUE(is_writable(folder) && is_writable(path));
  EXPECT_FALSE(is_writable(draft));
}

TEST_F(Files, ALockKeepsOutOtherLockersButNotReaders) {
  const std::string path = folder + "/shared";
  std::atomic<bool> is_held = true;
  std::thread other;
  {
    const File file(path, File::kAppend | File::kCreate);
    file.lock();
    file.write_all("first");
    other = std::thread([&] {
      const File again(path, File::kAppend);
      again.lock();
      EXPECT_FALSE(is_held);
    });
    std::this_thread::sleep_for(50ms);
    EXPECT_EQ(contents(path), "first");
    is_held = false;
  }
  other.join();
}

#ifdef _WIN32
// Its programs take one line of text, so this one starts itself, and prints what it was given.
TEST(Child, DISABLED_Echoes) {
  for (const std::string& word : program_arguments(0, nullptr)) std::printf("<%s>", word.c_str());
}

TEST_F(Files, AProgramGetsItsArgumentsAsTheyAre) {
  const std::string self = find_program(testing::internal::GetArgvs()[0]);
  const std::string log = folder + "/log";
  const ProgramOutcome outcome =
      run_program({self, "--gtest_filter=Child.*", "--gtest_also_run_disabled_tests", "a b", "",
                   R"(\"x\\" & y\)", "中"},
                  log);
  EXPECT_FALSE(outcome.start_error || outcome.has_failed);
  EXPECT_NE(contents(log).find(R"(<a b><><\"x\\" & y\><中>)"), std::string::npos) << contents(log);
  EXPECT_TRUE(run_program({folder + "/none.exe"}, log).start_error);
}
#endif

}  // namespace
}  // namespace ly
