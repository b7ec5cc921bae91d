#pragma once

// What the ranks must tell each other around the launches of one call. Apart from the numbers of
// slots and arrays, and `Step::rims`, each rank finds the same plan.

#include <compare>
#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "ir/array.h"

namespace ly::distribute {

/// Stands for no limit. Sums of a few such numbers do not overflow.
constexpr std::int64_t kFar = std::int64_t{1} << 40;

/// Both ends are included.
struct Range {
  std::int64_t least = -kFar;
  std::int64_t most = kFar;

  bool is_zero() const { return least == 0 && most == 0; }
  bool is_finite() const { return -kFar < least && most < kFar; }
  auto operator<=>(const Range&) const = default;
};

/// Where an access goes, on each axis of its field.
struct Reach {
  int field = 0;
  std::vector<Range> cells{};
  /// From a cell of the rank that makes the access. On an axis that is not cut, from its ends.
  std::vector<Range> offsets{};
  Combine combine = Combine::none;

  auto operator<=>(const Reach&) const = default;
};

/// An array that each call passes after the kernel's own. It starts as zeros.
struct Workspace {
  std::string name;
  Scalar element = Scalar::none;
  std::vector<ir::Quantity> extents;
};

/// Where each rank leaves its part of a total, and then finds the whole.
struct Total {
  /// With `none`, the whole is the value of the last rank that has set its mark.
  Combine combine = Combine::none;
  Bits identity = 0;
  int workspace = 0;
  std::int64_t position = -1;  ///< Or -1 for the whole workspace.
  int marks = -1;              ///< A workspace of i32.
  std::int64_t mark_position = -1;
};

/// Code during which the ranks need not talk.
struct Step {
  std::vector<Total> totals;  ///< To be combined first.
  std::set<Reach> reads;      ///< Of ghosts.
  std::set<Reach> scatters;   ///< Updates of ghosts, which the owners then take over.
  std::set<Reach> writes;
  std::set<int> uses;    ///< The fields that it reaches, other than by a scatter.
  std::set<int> placed;  ///< The sets whose particles must be with the owners of their cells.
  /// If it `overlaps`, part 1 reads no ghost and the next `rims` parts are the rest of it.
  bool overlaps = false;
  int rims = 0;
};

/// What must be equal on all ranks.
struct Agreement {
  std::set<int> slots;            ///< That decide anything which ranks share.
  std::set<int> placing_slots;    ///< That decide which cells are written, and how often.
  std::set<std::int64_t> arrays;  ///< That are read for what ranks share.
  std::set<std::int64_t> placing_arrays;
  bool has_seed = false;  ///< Several ranks draw the same random number.
  /// For each source line, a hash of its share in deciding that.
  std::map<int, std::uint64_t> lines;
};

struct Plan {
  /// Counted from `first_slot`: a launch runs one part of the steps from the first to the last.
  /// Part 0 is the whole. Each of `particles` then has two slots, for its count and its lowest id.
  enum Slot : std::uint8_t { first_step, last_step, part, first_of_particles };

  std::vector<Step> steps;
  int first_slot = 0;
  std::vector<int> particles;
  std::vector<Workspace> workspaces;
  /// For a workspace that has the slot of each id from the lowest on, or -1: the set.
  std::map<int, int> slot_tables;
  Agreement agreement;
  /// For each field and axis, the widths of ghosts that some access calls for.
  std::map<int, std::vector<std::set<std::int64_t>>> widths;
  std::set<std::int64_t> given_totals;  ///< The ordinary arrays that may end up with a total.
  bool leaves_parts = false;  ///< Some result is this rank's own, by the program's choice.
};

}  // namespace ly::distribute
