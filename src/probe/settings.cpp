#include "probe/settings.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <string_view>

#include "support/format.h"

namespace ly::probe {
namespace {

/// The values that one flag was given.
struct Given {
  std::string_view flag;
  std::vector<std::string> values;

  int number(int least, int most, std::size_t position = 0) const {
    const std::string& text = values[position];
    int value = 0;
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
    if (error != std::errc() || end != text.data() + text.size() || value < least || value > most) {
      throw Refusal(
          strf("{} takes a whole number from {} to {}, not '{}'", flag, least, most, text));
    }
    return value;
  }

  const std::string& text() const {
    if (values[0].empty()) throw Refusal(strf("{} takes a value that is not empty", flag));
    return values[0];
  }
};

void set_kind(Settings& settings, const Given& given) {
  settings.only.reset();
  for (const Kind kind : {Kind::cpu, Kind::device, Kind::transfer}) {
    if (given.values[0] == name_of(kind)) settings.only = kind;
  }
  if (!settings.only && given.values[0] != "all") {
    throw Refusal(strf("--device takes cpu, device, transfer or all, not '{}'", given.values[0]));
  }
}

void set_sizes(Settings& settings, const Given& given) {
  constexpr int kMostKB = 64 * kGB / kKB;
  const int smallest = given.number(1, kMostKB, 0);
  const int largest = given.number(1, kMostKB, 1);
  if (smallest > largest) {
    throw Refusal(strf("--size takes the smaller size first, not {} {}", smallest, largest));
  }
  settings.sizes = {smallest * kKB, largest * kKB};
}

struct Flag {
  std::string_view name;
  std::string_view values;  ///< A word for each.
  std::string_view meaning;
  void (*apply)(Settings& settings, const Given& given);
};

constexpr std::array kFlags = std::to_array<Flag>({
    {"--device", "cpu|device|transfer|all", "the kind of case to run; the default is all",
     set_kind},
    {"--size", "MIN_KB MAX_KB", "the range of working sets and of transfers", set_sizes},
    {"--threads", "N", "what 'all threads' means; the default is all that may be used",
     [](Settings& s, const Given& given) { s.threads = given.number(1, 8192); }},
    {"--runs", "N", "samples of each case; the default is 10",
     [](Settings& s, const Given& given) { s.runs = given.number(1, 100'000); }},
    {"--warmup-ms", "N", "how long a case runs before it is sampled; the default is 20",
     [](Settings& s, const Given& given) { s.warmup_ms = given.number(0, 600'000); }},
    {"--filter", "TEXT", "only cases with this in their names; may be repeated",
     [](Settings& s, const Given& given) { s.filters.push_back(given.text()); }},
    {"--overlap", "", "also time a pipeline with and without overlap of copy and compute",
     [](Settings& s, const Given&) { s.overlap = true; }},
    {"--output", "FILE", "append the results to a CSV file",
     [](Settings& s, const Given& given) { s.csv_path = given.text(); }},
    {"--json", "FILE", "write the machine and the results as JSON",
     [](Settings& s, const Given& given) { s.json_path = given.text(); }},
    {"--list", "", "print the names of the cases, and run none",
     [](Settings& s, const Given&) { s.list = true; }},
    {"--help", "", "print this", [](Settings& s, const Given&) { s.help = true; }},
});

}  // namespace

Settings parse_flags(const std::vector<std::string>& arguments) {
  Settings settings;
  for (auto next = arguments.begin(); next != arguments.end();) {
    const std::string word = *next == "-h" ? "--help" : *next;
    ++next;
    const std::size_t equals = word.find('=');
    const auto* flag = std::ranges::find(kFlags, word.substr(0, equals), &Flag::name);
    if (flag == kFlags.end()) throw Refusal(strf("there is no flag '{}'; see --help", word));

    Given given{flag->name, {}};
    if (equals != std::string::npos) given.values.push_back(word.substr(equals + 1));
    const auto wanted = flag->values.empty() ? 0 : 1 + std::ranges::count(flag->values, ' ');
    while (std::ssize(given.values) < wanted && next != arguments.end() &&
           !next->starts_with("--")) {
      given.values.push_back(*next++);
    }
    if (std::ssize(given.values) != wanted) {
      throw Refusal(strf("{} takes {}", flag->name, wanted == 0 ? "no value" : flag->values));
    }
    flag->apply(settings, given);
  }
  return settings;
}

std::string describe_flags() {
  std::string text;
  for (const Flag& flag : kFlags) {
    text += strf("  {:<34}{}\n", strf("{} {}", flag.name, flag.values), flag.meaning);
  }
  return text;
}

}  // namespace ly::probe
