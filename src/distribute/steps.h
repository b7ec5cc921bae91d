#pragma once

#include <cstddef>
#include <map>
#include <set>
#include <vector>

#include "distribute/stencils.h"

namespace ly::distribute {

/// Cuts a kernel's items into steps, wherever the ranks may have to talk.
class Steps {
 public:
  /// The groups of totals that are merged at one point.
  struct Merge {
    int step = 0;
    std::vector<std::size_t> groups;
  };
  /// Of an item that every launch runs, since it depends on nothing in memory and changes nothing.
  static constexpr int kEveryStep = -1;

  Steps(const Outline& outline, const Demands& demands, Stencils& stencils);

  std::vector<Step> steps = std::vector<Step>(1);  ///< They lack their totals.
  std::vector<int> step_of_item;
  std::map<std::size_t, Merge> merges;  ///< By the item that follows, or the number of items.
  std::map<ir::Value, std::vector<Margin>> margins;  ///< Of the loops that overlap with messages.
  std::set<ir::Value> scatters;

 private:
  void summarise_by_hand();
  Step summarise(const Outline::Item& item);
  void add(std::size_t number);
  void merge_before(std::size_t number);
  void begin_step();
  bool conflicts(const Step& next) const;
  bool can_repeat(const Outline::Item& item) const;
  void note_effects(const Outline::Item& item);
  bool draws_serially(const Outline::Item& item) const;
  int step() const { return static_cast<int>(steps.size()) - 1; }

  const Outline& outline_;
  const ir::Kernel& kernel_;
  const Totals& totals_;
  Stencils& stencils_;
  bool is_empty_ = true;  // The last step.
  std::set<std::size_t> pending_;
  std::set<int> pending_stores_;
  std::set<int> changed_variables_;  // By items that run once.
  int drawing_step_ = -1;
};

}  // namespace ly::distribute
