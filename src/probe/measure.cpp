#include "probe/measure.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <new>
#include <numeric>

namespace ly::probe {
namespace {

/// Long beside the clock's resolution and the start of threads, and short beside a time slice.
constexpr double kSampleSeconds = 0.005;
constexpr std::int64_t kMostRepeats = std::int64_t{1} << 32;

double in_unit(Unit unit, double seconds, double work) {
  if (is_rate(unit)) return work / seconds * 1e-9;
  return seconds / work *
         (unit == Unit::nanoseconds    ? 1e9
          : unit == Unit::microseconds ? 1e6
                                       : 1e3);
}

/// Returns how many repeats fill a sample. What a run does untimed counts too, or it would be
/// repeated without bound; but only when it is far more than waiting for a busy machine explains.
std::int64_t warm_up(Workload& workload, const Settings& settings) {
  const Stopwatch warming;
  std::int64_t repeats = 1;
  for (bool is_first = true;; is_first = false) {
    const Stopwatch wall;
    const double timed = workload.run(repeats).seconds;
    const double seconds = std::max(timed, wall.seconds() / 3);
    if (seconds < 0.7 * kSampleSeconds && repeats < kMostRepeats) {
      const double growth = std::min(kSampleSeconds / seconds, 16.0);
      repeats = std::min(kMostRepeats, std::int64_t(std::ceil(growth * double(repeats))));
    } else if (!is_first && warming.seconds() * 1e3 >= settings.warmup_ms) {
      return repeats;
    }
  }
}

void take_samples(Workload& workload, const Settings& settings, Result& result) {
  const Unit unit = result.label.unit;
  const std::int64_t repeats = warm_up(workload, settings);
  for (int run = 0; run < settings.runs; ++run) {
    const Sample sample = workload.run(repeats);
    const double value = in_unit(unit, sample.seconds, sample.work);
    if (!std::isfinite(value) || value <= 0) throw std::runtime_error("its clock did not advance");
    result.samples.push_back(value);
    result.phases.resize(sample.phases.size());
    for (std::size_t k = 0; k < sample.phases.size(); ++k) {
      result.phases[k].first = sample.phases[k].first;
      result.phases[k].second.push_back(in_unit(unit, sample.phases[k].second, sample.work));
    }
  }
  if (!workload.is_correct()) throw std::runtime_error("it computed a wrong result");
  result.statistics = summarize(result.samples);
}

}  // namespace

Statistics summarize(std::vector<double> samples) {
  if (samples.empty()) return {};
  std::ranges::sort(samples);
  const std::size_t count = samples.size();
  const double mean = std::accumulate(samples.begin(), samples.end(), 0.0) / double(count);
  double squares = 0;
  for (const double sample : samples) squares += (sample - mean) * (sample - mean);
  return {(samples[(count - 1) / 2] + samples[count / 2]) / 2, mean,
          count == 1 ? 0 : std::sqrt(squares / double(count - 1))};
}

std::string_view name_of(Status status) {
  return std::array{"ok", "skipped", "failed"}[static_cast<std::size_t>(status)];
}

double Result::best() const {
  return is_rate(label.unit) ? std::ranges::max(samples) : std::ranges::min(samples);
}

Result measure(const Case& subject, const Settings& settings) {
  try {
    Result result{subject.label};
    take_samples(*subject.set_up(), settings, result);
    return result;
  } catch (const Skipped& reason) {
    return {subject.label, Status::skipped, reason.what()};
  } catch (const std::bad_alloc&) {
    return {subject.label, Status::skipped, "there is not enough memory"};
  } catch (const std::exception& error) {
    return {subject.label, Status::failed, error.what()};
  }
}

}  // namespace ly::probe
