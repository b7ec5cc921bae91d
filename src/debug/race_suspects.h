#pragma once

#include <cstdint>
#include <map>
#include <set>

#include "analysis/inequalities.h"
#include "analysis/loop_summary.h"

namespace ly::debug {

/// The accesses of a parallel loop that are not proved to be free of races.
struct RaceSuspects {
  /// By access, its kind of `cell`.
  using Accesses = std::map<ir::Value, std::int64_t>;

  Accesses all;
  std::set<analysis::Test> tests;
  Accesses if_tests_hold;
};

RaceSuspects race_suspects(analysis::Facts& facts, ir::Value loop);

}  // namespace ly::debug
