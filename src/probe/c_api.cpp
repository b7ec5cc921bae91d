#include <algorithm>
#include <cmath>
#include <initializer_list>
#include <new>

#include "liangyi/probe.h"
#include "probe/output/files.h"
#include "probe/session.h"
#include "support/format.h"

using namespace ly::probe;

struct liangyi_probe {
  std::vector<Case> added;
  std::string error;

  std::vector<Result> results;
  std::vector<std::string> names;
  std::vector<liangyi_probe_result> views;
  std::string json;
};

namespace {

class ForeignWorkload : public Workload {
 public:
  explicit ForeignWorkload(const liangyi_probe_case& functions) : case_(functions) {
    if (case_.set_up == nullptr) return;
    if (const char* reason = case_.set_up(case_.state)) throw Skipped(reason);
  }
  ~ForeignWorkload() override {
    if (case_.tear_down != nullptr) case_.tear_down(case_.state);
  }

  Sample run(std::int64_t repeats) override {
    const Stopwatch watch;
    case_.run(case_.state, repeats);
    return {watch.seconds(), case_.work * double(repeats)};
  }
  bool is_correct() override { return case_.is_correct(case_.state) != 0; }

 private:
  liangyi_probe_case case_;
};

template <class Choice>
Choice named(const char* member, const char* name, std::initializer_list<Choice> choices) {
  std::string names;
  for (const Choice choice : choices) {
    if (name != nullptr && name_of(choice) == name) return choice;
    names += ly::strf("{}{}", names.empty() ? "" : ", ", name_of(choice));
  }
  throw Refusal(ly::strf("the {} of a case is one of {}, not '{}'", member, names,
                         name != nullptr ? name : "NULL"));
}

Case case_from(const liangyi_probe_case* added) {
  if (added == nullptr || added->name == nullptr || *added->name == '\0') {
    throw Refusal("a case needs a name");
  }
  if (added->run == nullptr || added->is_correct == nullptr) {
    throw Refusal(ly::strf("the case '{}' needs both run and is_correct", added->name));
  }
  if (!std::isfinite(added->work) || added->work <= 0) {
    throw Refusal(ly::strf("the work of '{}' must be above 0, not {}", added->name, added->work));
  }
  const Kind kind = named("kind", added->kind, {Kind::cpu, Kind::device, Kind::transfer});
  const Unit unit = named(
      "unit", added->unit,
      {Unit::gflops, Unit::gb_per_s, Unit::nanoseconds, Unit::microseconds, Unit::milliseconds});
  return case_of<ForeignWorkload>({.kind = kind, .group = added->name, .unit = unit}, *added);
}

void keep(liangyi_probe& probe, const Report& report) {
  probe.json = to_json(report);
  probe.results = report.results;
  probe.names.clear();
  for (const Result& result : probe.results) probe.names.push_back(result.label.name());
  for (const Result& result : probe.results) {
    const Statistics& s = result.statistics;
    // NOLINTBEGIN(bugprone-suspicious-stringview-data-usage): the names are literals.
    probe.views.push_back({probe.names[probe.views.size()].c_str(), name_of(result.status).data(),
                           result.reason.c_str(), name_of(result.label.unit).data(), s.median,
                           s.mean, s.deviation, s.is_noisy() ? 1 : 0, result.samples.size(),
                           result.samples.data()});
    // NOLINTEND(bugprone-suspicious-stringview-data-usage)
  }
}

template <class Action>
int guarded(liangyi_probe* probe, const Action& action) {
  probe->error.clear();
  try {
    action();
    return 0;
  } catch (const std::exception& error) {
    probe->error = error.what();
    return 1;
  }
}

}  // namespace

liangyi_probe* liangyi_probe_create() { return new (std::nothrow) liangyi_probe(); }
void liangyi_probe_destroy(liangyi_probe* probe) { delete probe; }
const char* liangyi_probe_error(const liangyi_probe* probe) { return probe->error.c_str(); }

int liangyi_probe_register(liangyi_probe* probe, const liangyi_probe_case* added) {
  return guarded(probe, [&] {
    Case made = case_from(added);
    const std::string name = made.label.name();
    if (std::ranges::any_of(probe->added, [&](const Case& c) { return c.label.name() == name; })) {
      throw Refusal(ly::strf("there is already a case '{}'", name));
    }
    probe->added.push_back(std::move(made));
  });
}

int liangyi_probe_run(liangyi_probe* probe, int count, const char* const* flags) {
  probe->views.clear();
  probe->json.clear();
  return guarded(probe, [&] {
    const Settings settings = parse_flags({flags, flags + std::max(count, 0)});
    if (settings.list || settings.help) {
      throw Refusal("--list and --help print, so they are for liangyi_probe_main");
    }
    Session session(settings, probe->added);
    session.begin();
    session.run([](std::size_t) { return true; });
    keep(*probe, session.report());
    session.save();
  });
}

size_t liangyi_probe_result_count(const liangyi_probe* probe) { return probe->views.size(); }

const liangyi_probe_result* liangyi_probe_result_at(const liangyi_probe* probe, size_t position) {
  return position < probe->views.size() ? &probe->views[position] : nullptr;
}

const char* liangyi_probe_json(const liangyi_probe* probe) { return probe->json.c_str(); }

int liangyi_probe_main(liangyi_probe* probe, int argc, char** argv) {
  return run_command({argv + std::min(argc, 1), argv + argc}, probe->added, [] { return false; });
}
