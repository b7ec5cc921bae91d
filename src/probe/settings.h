#pragma once

#include <cstdint>
#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

#include "probe/case.h"

namespace ly::probe {

struct SizeRange {
  std::int64_t smallest = 0;
  std::int64_t largest = 0;
};

/// What the flags ask for.
struct Settings {
  std::optional<Kind> only;
  std::optional<SizeRange> sizes;  ///< In bytes.
  std::optional<int> threads;
  int runs = 10;
  int warmup_ms = 20;
  std::vector<std::string> filters;
  bool overlap = false;
  std::string csv_path;
  std::string json_path;
  bool list = false;
  bool help = false;

  bool wants(Kind kind) const { return !only || only == kind; }
};

/// A flag or a file that cannot be used. The message names it.
class Refusal : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// Reads the arguments that follow a program's name. Throws `Refusal`.
Settings parse_flags(const std::vector<std::string>& arguments);
/// A line for each flag.
std::string describe_flags();

}  // namespace ly::probe
