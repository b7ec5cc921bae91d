// Code for each system is compiled and linked here. Where it is for this processor, it is also run,
// with that system's calling convention.

#include "codegen/cpu/link.h"

#include <gtest/gtest.h>

#include <array>
#include <cmath>
#include <set>

#include "codegen/cpu/shards.h"
#include "ir/text.h"
#include "support/error.h"
#include "support/os/code_pages.h"
#include "support/os/pages.h"

namespace ly::codegen {
namespace {

constexpr int kLength = 37;

// Constants, a call of the C library on an old processor, a function with arguments on the stack,
// a frame of many pages, and a call of the host.
constexpr std::string_view kKernel = R"(kernel sample frontend slots 4
array @x f32 $2 [37 by 1]
array @y f32 $3 [37 by 1]
message print "total " f32 "%f"
function down (f32) { (%n: i32, %a: f32, %b: i32, %c: f32, %d: f32)
  %done = le u1 %n, 0:i32
  if %done {
    %e = cast f32 %b
    %f = mul f32 %e, %c
    %g = add f32 %a, %f
    %h = sub f32 %g, %d
    return %h
  } {}
  %m = sub i32 %n, 1:i32
  %r = call (f32) #0 %m, %a, %b, %c, %d
  %s = add f32 %r, 100:f32
  return %s
}
{
  parallel 0:i32, 37:i32 { (%i: i32)
    %x = load f32 @x %i
    %down = floor f32 %x
    %sum = add f32 %down, 0.125:f32
    store @y %i, %sum
  }
  %first = load f32 @y 1:i32
  %k = cast i32 %first
  set &big:f32[20000], %k, %first
  %other = load f32 @x 1:i32
  %l = cast i32 %other
  %again = get f32 &big:f32[20000], %l
  %total = call (f32) #0 %k, %again, %l, 0.5:f32, 2:f32
  print %total
})";

struct System {
  std::string name;
  Cpu cpu;
  std::string start_of_file;
  std::set<std::string> calls;
};

std::ostream& operator<<(std::ostream& out, const System& system) { return out << system.name; }

const std::string kElf = "\177ELF";
const std::string kMachO = "\xcf\xfa\xed\xfe";
const std::string kCoff = "\x64\x86";

const System kSystems[] = {
    {"Linux", {"x86_64-unknown-linux-gnu", "x86-64", ""}, kElf, {"floorf"}},
    {"LinuxOnArm", {"aarch64-unknown-linux-gnu", "generic", ""}, kElf, {}},
    {"MacOS", {"x86_64-apple-macosx11", "x86-64", ""}, kMachO, {"floorf"}},
    {"MacOSOnArm", {"arm64-apple-macosx11", "apple-m1", ""}, kMachO, {}},
    {"Windows", {"x86_64-pc-windows-msvc", "x86-64", ""}, kCoff, {"floorf", "__chkstk"}},
    {"MinGW", {"x86_64-w64-windows-gnu", "x86-64", ""}, kCoff, {"floorf", "___chkstk_ms"}}};

std::vector<std::string> compile(const Cpu& cpu, int shards) {
  ir::Kernel kernel = ir::parse(kKernel);
  CpuOptions options;
  options.cpu = cpu;
  options.verify = true;
  const Part whole{.end_task = lower_for_cpu(kernel, options).info.tasks.size()};
  std::vector<std::string> objects;
  for (int number = 0; number < shards; ++number) {
    objects.push_back(compile_shard(kernel, whole, {number, shards}, options));
  }
  return objects;
}

struct Native {
  using Run = RunFunction;
  using Measure = MeasureFunction;

  static inline double reported = 0;
  static void report(Host*, std::int32_t, const Bits* values) {
    reported = real_value(Scalar::f32, values[0]);
  }
  static float floor(float x) { return std::floor(x); }
};

#ifdef __x86_64__
struct Microsoft {
  using Run = __attribute__((ms_abi)) void (*)(const std::uint64_t*, Host*, std::int64_t,
                                               std::int64_t);
  using Measure = __attribute__((ms_abi)) void (*)(const std::uint64_t*, Host*, std::int64_t*);

  __attribute__((ms_abi)) static void report(Host* host, std::int32_t message, const Bits* values) {
    Native::report(host, message, values);
  }
  __attribute__((ms_abi)) static float floor(float x) { return std::floor(x); }
};

/// It must keep every register, and there is nothing to probe for on this system.
__attribute__((naked)) void check_stack() { asm("ret"); }
#endif

template <class Convention>
void run(const std::vector<std::string>& objects) {
  std::byte* pages = nullptr;
  const auto place = [&](std::size_t bytes) -> std::uint64_t {
    return reinterpret_cast<std::uintptr_t>(pages = map_code_pages(bytes));
  };
  const auto find = [](const std::string& name) -> std::uint64_t {
#ifdef __x86_64__
    if (name.find("chkstk") != std::string::npos)
      return reinterpret_cast<std::uintptr_t>(&check_stack);
#endif
    return name == "floorf" ? reinterpret_cast<std::uintptr_t>(&Convention::floor) : 0;
  };
  const LinkedCode code = link({objects.begin(), objects.end()}, place, find);
  ASSERT_TRUE(publish_code(pages, code.bytes));

  std::array<float, kLength> x{};
  std::array<float, kLength> y{};
  std::array<std::uint64_t, 16> scratch{};
  for (int i = 0; i < kLength; ++i) x[i] = static_cast<float>(3 * i) + 0.75F;
  const std::uint64_t slots[] = {reinterpret_cast<std::uintptr_t>(scratch.data()), 0,
                                 reinterpret_cast<std::uintptr_t>(x.data()),
                                 reinterpret_cast<std::uintptr_t>(y.data())};
  const auto report = reinterpret_cast<std::uintptr_t>(&Convention::report);
  Host host{reinterpret_cast<decltype(Host::report)>(report)};
  Native::reported = 0;

  std::array<std::int64_t, kMeasureHeader> measured{};
  reinterpret_cast<Convention::Measure>(code.address_of("measure0"))(slots, &host, measured.data());
  ASSERT_EQ(measured[kMeasureIterations], kLength);
  reinterpret_cast<Convention::Run>(code.address_of("run0"))(slots, &host, 0,
                                                             measured[kMeasureUnits]);
  for (int i = 0; i < kLength; ++i) EXPECT_EQ(y[i], static_cast<float>(3 * i) + 0.125F);
  reinterpret_cast<Convention::Run>(code.address_of("run1"))(slots, &host, 0, 1);
  EXPECT_EQ(Native::reported, 300 + 3.125 + 3 * 0.5 - 2);
  unmap_pages(pages, code.bytes.size());
}

class Link : public testing::TestWithParam<System> {};

TEST_P(Link, ObjectsCallEachOtherAndReachFarFunctions) {
  constexpr std::uint64_t kStart = 0x10000;
  constexpr std::uint64_t kFar = 0x7654'3210'0000;
  const System& system = GetParam();
  const std::vector<std::string> objects = compile(system.cpu, 3);
  for (const std::string& object : objects) EXPECT_TRUE(object.starts_with(system.start_of_file));

  std::set<std::string> calls;
  const LinkedCode code = link(
      {objects.begin(), objects.end()}, [&](std::size_t) { return kStart; },
      [&](const std::string& name) { return calls.insert(name), kFar; });
  EXPECT_EQ(calls, system.calls);
  const std::string far(reinterpret_cast<const char*>(&kFar), sizeof kFar);
  EXPECT_EQ(code.bytes.find(far) != std::string::npos, !calls.empty());
  for (const char* name : {"measure0", "run0", "run1", "function0"}) {
    EXPECT_GT(code.address_of(name), kStart) << name;
    EXPECT_LT(code.address_of(name), kStart + code.bytes.size()) << name;
  }
  EXPECT_EQ(code.address_of("measure1"), 0U);
  EXPECT_LT(code.bytes.size(), 8192U) << "sections should share pages";
}

TEST_P(Link, CodeRunsWithItsSystemsConvention) {
  const System& system = GetParam();
  if (system.cpu.triple.starts_with("x86") != Cpu::host().triple.starts_with("x86")) {
    GTEST_SKIP() << "it is for another processor";
  }
  for (const int shards : {1, 3}) {
#ifdef __x86_64__
    if (system.start_of_file == kCoff) {
      run<Microsoft>(compile(system.cpu, shards));
      continue;
    }
#endif
    run<Native>(compile(system.cpu, shards));
  }
}

INSTANTIATE_TEST_SUITE_P(Each, Link, testing::ValuesIn(kSystems),
                         testing::PrintToStringParamName());

std::string failure_of(const std::string& object) {
  try {
    link(
        {object}, [](std::size_t) -> std::uint64_t { return 0x10000; },
        [](const std::string&) -> std::uint64_t { return 0; });
    return {};
  } catch (const InternalError& error) {
    return error.what();
  }
}

TEST(LinkFailure, NamesItsCause) {
  const std::string object = compile(kSystems[0].cpu, 1)[0];
  EXPECT_NE(failure_of(object).find("'floorf', which does not exist"), std::string::npos);
  EXPECT_NE(failure_of(object.substr(0, object.size() / 2)).find("damaged"), std::string::npos);
  EXPECT_NE(failure_of("no object").find("damaged"), std::string::npos);
}

}  // namespace
}  // namespace ly::codegen
