#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "distribute/confine.h"
#include "distribute/distribute.h"

namespace ly::distribute {

/// Lets a launch run any stretch of a kernel's steps. Each launch goes through the whole body, and
/// skips the items of other steps. What they hand on lies in workspaces, each place of which is
/// assigned once, and so do the parts of totals. It adds those to the plan.
class Stager final : public Confiner {
 public:
  Stager(const Findings& findings, bool checks_all, const Parameters& parameters, Plan& plan);

 private:
  /// One scalar of a workspace, or with no position all of it.
  struct Place {
    int workspace = -1;
    std::int64_t position = -1;
  };
  struct Part {
    Place value, mark;
  };
  /// An exit that leads out of the items of one step, which later launches take again.
  struct Exit {
    ir::Value value;
    Place is_taken;
    std::vector<Place> results;
  };

  void rewrite(ir::Value v) override;
  ir::Values rewrite_body(const ir::Block& block) override;
  ir::Value add_term(ir::Value write) override;
  ir::Value part() override { return control(Plan::part); }
  ir::Value count_of(int particles) override;
  ir::Value slot_of(int particles, ir::Value id) override;

  ir::Value control(int slot) { return b.arg(Scalar::i32, plan_.first_slot + slot); }
  ir::Value is_running(int step);
  void rewrite_items(std::span<const ir::Value> items, int step);
  void leave(ir::Value exit);
  /// Runs `build` in the launches of a step. Later ones get the variables that its `writes`
  /// changed, if the item `next` or a later one uses them.
  void run_once(int step, const ir::Values& writes, int next, const std::function<void()>& build);

  void merge_before(std::size_t item);
  void merge(const Totals::Group& group, const Part& part);
  void merge_element(const Totals::Group& group, const ir::Values& indices, ir::Value value);
  const Part& part_of(std::size_t group);
  std::vector<ir::Axis> axes_of(const ir::Inst& write) const;

  int add_workspace(const std::string& name, Scalar element, std::vector<ir::Quantity> extents);
  Place add_place(Scalar type);
  int array_of(Place place) const { return arrays_[std::size_t(place.workspace)]; }
  void save(Place place, ir::Value value);
  ir::Value restore(Place place, Scalar type);

  const Parameters& parameters_;
  Plan& plan_;
  std::vector<int> arrays_;      // For each workspace.
  std::map<Scalar, int> pools_;  // The workspaces of single scalars.
  std::map<std::size_t, Part> parts_;
  ir::ValueMap<int> last_user_;  // An item.
  std::int64_t label_ = 0;       // Of the scope around the items that are being rewritten.
  std::optional<std::vector<Exit>> exits_;
};

}  // namespace ly::distribute
