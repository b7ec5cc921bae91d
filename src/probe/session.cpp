#include "probe/session.h"

#include <algorithm>
#include <chrono>
#include <cstdio>

#include "probe/cpu/loops.h"
#include "probe/output/files.h"
#include "probe/output/text.h"
#include "support/format.h"
#include "support/os/process.h"

namespace ly::probe {
namespace {

constexpr int kFailed = 1;
constexpr int kRefused = 2;
constexpr int kInterrupted = 130;

std::string utc_now() {
  using namespace std::chrono;
  const auto now = floor<seconds>(system_clock::now());
  const year_month_day date(floor<days>(now));
  const hh_mm_ss time(now - floor<days>(now));
  return strf("{}-{:02}-{:02}T{:02}:{:02}:{:02}Z", static_cast<int>(date.year()),
              static_cast<unsigned>(date.month()), static_cast<unsigned>(date.day()),
              time.hours().count(), time.minutes().count(), time.seconds().count());
}

void print(std::FILE* stream, const std::string& text) {
  std::fputs(text.c_str(), stream);
  std::fflush(stream);
}

/// One line that changes on a terminal; elsewhere a line for each group, which suits a log.
void show_progress(const std::vector<Case>& cases, std::size_t position) {
  const Label& label = cases[position].label;
  const std::string count = strf("[{}/{}]", position + 1, cases.size());
  if (stderr_is_terminal()) {
    print(stderr, strf("\r\033[K{} {}", count, printable(label.name())));
  } else if (position == 0 || cases[position - 1].label.group != label.group) {
    print(stderr, strf("{} {}/{}\n", count, name_of(label.kind), printable(label.group)));
  }
}

int run_session(Session& session, const std::function<bool()>& is_interrupted) {
  const Report& report = session.report();
  session.begin();
  print(stdout, describe_conditions(report) + "\n");
  session.run([&](std::size_t position) {
    show_progress(session.cases(), position);
    return !is_interrupted();
  });
  if (stderr_is_terminal()) print(stderr, "\r\033[K");
  print(stdout, describe_results(report));
  session.save();
  if (!report.is_complete) return kInterrupted;
  return std::ranges::count(report.results, Status::failed, &Result::status) == 0 ? 0 : kFailed;
}

}  // namespace

Session::Session(Settings settings, const std::vector<Case>& extra)
    : settings_(std::move(settings)),
      report_{.host = describe_host(allowed_cpus())},
      context_{settings_, report_.host, devices_} {
  if (settings_.threads > std::ssize(report_.host.cpus)) {
    throw Refusal(strf("--threads is {}, but this process may use only {} CPUs", *settings_.threads,
                       report_.host.cpus.size()));
  }
  if (settings_.only != Kind::cpu) devices_ = find_devices();
  cases_ = select_cases(context_, extra);
  if (!cases_.empty()) return;
  const bool lacks_device = settings_.only != Kind::cpu && devices_.found.empty();
  throw Refusal("--filter matches no case; --list shows their names" +
                (lacks_device ? ". There is no device: " + devices_.why_none() : ""));
}

void Session::begin() {
  check_files(settings_);
  report_.time = utc_now();
  report_.instructions = widest_loops().name;
  report_.load = observe_load();
  for (const auto& device : devices_.found) report_.devices.push_back(device->info());
  report_.device_problems = devices_.problems;
}

void Session::run(const std::function<bool(std::size_t)>& proceed) {
  for (std::size_t k = 0; k < cases_.size() && proceed(k); ++k) {
    report_.results.push_back(measure(cases_[k], settings_));
  }
  report_.is_complete = report_.results.size() == cases_.size();
  report_.levels = infer_levels(report_.results, report_.host.last_cache_bytes);
  report_.crossovers = find_crossovers(report_.results);
}

void Session::save() const { write_files(settings_, report_); }

int run_command(const std::vector<std::string>& arguments, const std::vector<Case>& extra,
                const std::function<bool()>& is_interrupted) {
  try {
    const Settings settings = parse_flags(arguments);
    if (settings.help) {
      print(stdout,
            "usage: liangyi-probe [FLAG ...]\n\nMeasures what this machine's processor, memory and "
            "devices can do.\n\n" +
                describe_flags());
      return 0;
    }
    Session session(settings, extra);
    if (!settings.list) return run_session(session, is_interrupted);
    for (const Case& each : session.cases()) print(stdout, printable(each.label.name()) + "\n");
    return 0;
  } catch (const std::exception& error) {
    print(stderr, strf("liangyi-probe: {}\n", printable(error.what())));
    return dynamic_cast<const Refusal*>(&error) != nullptr ? kRefused : kFailed;
  }
}

}  // namespace ly::probe
