#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <thread>

#include "fake_kernel.h"
#include "runtime/message_text.h"
#include "support/error.h"
#include "support/float_mode.h"
#include "support/os/code_pages.h"

namespace ly::runtime {
namespace {

std::string text_of(Scalar type, const std::string& format, Bits value) {
  std::string text;
  append_message(text, {.pieces = {{"", type, format}}}, &value);
  return text;
}

Error error_of(FakeKernel& kernel, Executor& executor) {
  try {
    kernel.launch(executor);
  } catch (const Error& error) {
    return error;
  }
  return {ErrorKind::state, "nothing was thrown"};
}

bool mentions(const Error& error, std::string_view words) {
  return std::string_view(error.what()).find(words) != std::string_view::npos;
}

TEST(MessageText, FormatsEachKindOfValue) {
  EXPECT_EQ(text_of(Scalar::i8, "%d", 0xFF), "-1");
  EXPECT_EQ(text_of(Scalar::u64, "%u", ~Bits{0}), "18446744073709551615");
  EXPECT_EQ(text_of(Scalar::u16, "%#06x", 255), "0x00ff");
  EXPECT_EQ(text_of(Scalar::f16, "%f", bits_of_real(Scalar::f16, 1.5)), "1.500000");
  EXPECT_EQ(text_of(Scalar::f64, "%+9.1e", bits_of_real(Scalar::f64, 250)), " +2.5e+02");
}

TEST(MessageText, TextIsNeverAFormat) {
  std::string text;
  append_message(text, {.pieces = {{"100%s {} %n"}}}, nullptr);
  EXPECT_EQ(text, "100%s {} %n");
  for (const char* format : {"%s", "%n", "%*d", "%d%d", "", "%"}) {
    EXPECT_THROW(text_of(Scalar::i32, format, 1), InternalError) << format;
  }
}

TEST(Report, LinesFromAllThreadsArriveWhole) {
  Executor executor({.max_threads = 3, .always_share = true});
  Rendezvous meeting(3);
  const auto body = [&](auto, Host* host, auto begin, auto end) {
    meeting.arrive();
    for (Bits i = begin; i < static_cast<Bits>(end); ++i) host->report(host, 0, &i);
  };
  FakeKernel kernel({{.units = 300, .body = body}},
                    {{.pieces = {{"<", Scalar::i32, "%03d"}, {">"}}}});
  kernel.launch(executor);
  EXPECT_EQ(kernel.output.size(), 1500U);
  for (int i = 0; i < 300; ++i)
    EXPECT_NE(kernel.output.find(strf("<{:03}>", i)), std::string::npos);
}

TEST(Report, TheFirstFailureIsThrownAfterTheOutput) {
  Executor executor;
  const auto body = [](auto, Host* host, auto, auto) {
    const std::array<Bits, 2> values = {7, 8};
    host->report(host, 1, values.data());
    host->report(host, 1, &values[1]);
    host->report(host, 0, nullptr);
  };
  FakeKernel kernel(
      {{.info = {}, .body = body}, {.body = [](auto...) { ADD_FAILURE() << "it went on"; }}},
      {{.pieces = {{"printed"}}},
       {.is_failure = true, .pieces = {{"bad ", Scalar::i32, "%d"}}, .where = {"sim.py", 12}}});
  const Error error = error_of(kernel, executor);
  EXPECT_EQ(error.kind(), ErrorKind::assertion);
  EXPECT_STREQ(error.what(), "bad 7\n(in kernel 'fake')");
  EXPECT_EQ(error.where().line, 12);
  EXPECT_EQ(kernel.output, "printed");
}

TEST(Report, ASerialTaskThatPrintsForEverCanBeInterrupted) {
  struct Interrupt {};
  Executor executor;
  const auto body = [](auto, Host* host, auto, auto) {
    for (;;) host->report(host, 0, nullptr);
  };
  FakeKernel kernel({{.info = {}, .body = body}}, {{.pieces = {{"."}}}});
  kernel.on_check = [] { throw Interrupt(); };
  EXPECT_THROW(kernel.launch(executor), Interrupt);
  EXPECT_FALSE(kernel.output.empty());
}

void touch_forbidden_memory() {
  static void* const page = [] {
    std::byte* const code = map_code_pages(4096);
    publish_code(code, "code");
    return code;
  }();
  *static_cast<volatile int*>(page) = 1;
}

int recurse(int depth) { return depth < 0 ? 0 : recurse(depth + 1) + 1; }

TEST(Fault, IsAnErrorOnAnyThreadAndTheExecutorGoesOn) {
  Executor executor({.max_threads = 2, .always_share = true});
  const FloatModeScope scope(FloatMode::standard(true));
  const auto caller = std::this_thread::get_id();
  for (const auto fault : {touch_forbidden_memory, +[] { recurse(0); }}) {
    for (const bool on_caller : {true, false}) {
      Rendezvous meeting(2);
      const auto body = [&](auto...) {
        meeting.arrive();
        if ((std::this_thread::get_id() == caller) == on_caller) fault();
      };
      FakeKernel kernel({{.units = 2, .body = body}});
      const Error error = error_of(kernel, executor);
      EXPECT_TRUE(mentions(error, "kernel 'fake'") && mentions(error, "restart")) << error.what();
      EXPECT_EQ(FloatMode::current(), FloatMode::standard(true));
    }
  }
}

TEST(FaultDeathTest, OutsideAKernelStillKills) {
  const Executor executor;
#ifdef __linux__
  EXPECT_EXIT(touch_forbidden_memory(), ::testing::KilledBySignal(SIGSEGV), "");
#else
  EXPECT_DEATH(touch_forbidden_memory(), "");
#endif
}

}  // namespace
}  // namespace ly::runtime
