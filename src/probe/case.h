#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>
#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace ly::probe {

constexpr std::int64_t kKB = 1024;
constexpr std::int64_t kMB = 1024 * kKB;
constexpr std::int64_t kGB = 1024 * kMB;

enum class Kind : std::uint8_t { cpu, device, transfer };

/// The first two are work in a second, and the others the time of one piece of work.
enum class Unit : std::uint8_t { gflops, gb_per_s, nanoseconds, microseconds, milliseconds };

std::string_view name_of(Kind kind);
std::string_view name_of(Unit unit);
inline bool is_rate(Unit unit) { return unit <= Unit::gb_per_s; }
/// Such as "64KB", in the largest unit that divides it.
std::string size_name(std::int64_t bytes);

/// What one run of a case measured.
struct Sample {
  double seconds = 0;
  double work = 0;  ///< Operations, bytes or pieces, as the unit has it.
  std::vector<std::pair<std::string, double>> phases;  ///< How `seconds` divides, if it does.
};

/// A case that is ready to run. Making one is its set-up and destroying it its tear-down.
class Workload {
 public:
  virtual ~Workload() = default;
  /// Does the work `repeats` times, and times only that.
  virtual Sample run(std::int64_t repeats) = 0;
  /// Whether the runs so far have computed what they should.
  virtual bool is_correct() = 0;
};

/// Thrown by a case that cannot run here. Any other exception makes it a failure.
class Skipped : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// What a case measures. Readers of a probe file select by these, and need not parse names.
struct Label {
  Kind kind = Kind::cpu;
  std::string group;    ///< Such as "bandwidth".
  std::string variant;  ///< Such as "read/warm"; may be empty.
  Unit unit = Unit::gflops;
  std::int64_t bytes = 0;  ///< The working set, or 0.
  int threads = 0;         ///< On the CPU, or 0.
  std::string device;      ///< Such as "cuda:0", or empty.

  /// Such as "cpu/bandwidth/read/warm/64KB/2t".
  std::string name() const;
};

struct Case {
  Label label;
  std::function<std::unique_ptr<Workload>()> set_up;
};

/// A case that makes a `W` from copies of `arguments`.
template <class W, class... Arguments>
Case case_of(Label label, Arguments... arguments) {
  return {std::move(label), [=] { return std::make_unique<W>(arguments...); }};
}

/// Counts seconds on the monotonic clock.
class Stopwatch {
 public:
  double seconds() const { return std::chrono::duration<double>(Clock::now() - start_).count(); }
  /// Also starts again.
  double lap() {
    const Clock::time_point before = std::exchange(start_, Clock::now());
    return std::chrono::duration<double>(start_ - before).count();
  }

 private:
  using Clock = std::chrono::steady_clock;
  Clock::time_point start_ = Clock::now();
};

}  // namespace ly::probe
