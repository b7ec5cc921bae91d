#include <map>
#include <string>
#include <tuple>

#include "analysis/indices.h"
#include "ir/views.h"
#include "passes/passes.h"
#include "support/error.h"

namespace ly::passes {
namespace {

using namespace ir;

class Search {
 public:
  explicit Search(const Kernel& kernel) : k_(kernel), indices_(kernel) {
    visit(kernel.body, /*is_conditional=*/false);
  }

  // A static loop makes several accesses of one line, and a condition may rule out the stray one.
  void refuse_any() {
    for (const auto& [access, is_conditional] : strays_) {
      if (!is_conditional || !may_be_inside_[line_of(k_[access])]) refuse(access);
    }
  }

 private:
  using Line = std::tuple<std::string, int, std::int64_t>;

  Line line_of(const Inst& access) const {
    return {k_.where(access).file, k_.where(access).line, access.imm};
  }

  std::size_t rank_of(const Array& array) const {
    return array.axes.size() - static_cast<std::size_t>(array.element_axes);
  }

  /// Code that is written for any size may have a range of indices only because it never runs.
  bool always_strays(Value access, bool may_not_run) {
    const Array& array = k_.array_of(k_[access]);
    for (std::size_t k = 0; k < rank_of(array); ++k) {
      const analysis::Interval range = indices_.range(ElementAccess{k_[access]}.index(k), access);
      const Axis& axis = array.axes[k];
      if (may_not_run && !k_.integer(ElementAccess{k_[access]}.index(k))) continue;
      if (range.high < axis.first || range.low >= axis.first + axis.extent.value) return true;
    }
    return false;
  }

  bool surely_runs(const Inst& construct) const {
    if (!is_counted_loop(construct)) return construct.op != Op::if_;
    const CountedLoop loop{construct};
    for (std::size_t axis = 0; axis < loop.axes(); ++axis) {
      const auto begin = k_.integer(loop.begin(axis));
      if (!begin || k_.integer(loop.end(axis)) <= begin) return false;
    }
    return true;
  }

  // The shape of an argument changes from call to call, and the program may allow for that.
  void visit(const Block& block, bool is_conditional) {
    for (const Value v : block.body) {
      const Inst& inst = k_[v];
      for (const Block& region : inst.regions) visit(region, is_conditional || !surely_runs(inst));
      if (axes_to_check(k_, inst) == 0) continue;
      const Array& array = k_.array_of(inst);
      const bool is_argument = !array.padded && !array.shared && array.bits.empty();
      if (is_argument || !is_refused(inst)) continue;
      if (always_strays(v, is_conditional)) {
        strays_.emplace_back(v, is_conditional);
      } else if (is_conditional) {
        may_be_inside_[line_of(inst)] = true;
      }
    }
  }

  bool is_refused(const Inst& access) const {
    return !has(access.op, Writes) || k_.stray_writes == Stray::raised;
  }

  [[noreturn]] void refuse(Value access) {
    const Array& array = k_.array_of(k_[access]);
    std::string index;
    std::string shape;
    std::string offset;
    bool has_offset = false;
    bool is_from_end = false;
    for (std::size_t k = 0; k < rank_of(array); ++k) {
      const auto [low, high] = indices_.range(ElementAccess{k_[access]}.index(k), access);
      const std::string_view comma = k == 0 ? "" : ", ";
      index += strf("{}{}", comma, static_cast<std::int64_t>(low));
      if (high != low) index += strf(" to {}", static_cast<std::int64_t>(high));
      shape += strf("{}{}", comma, array.axes[k].extent.value);
      offset += strf("{}{}", comma, array.axes[k].first);
      is_from_end |= low == high && low < 0;
      has_offset |= array.axes[k].first != 0;
    }
    const std::string_view end = rank_of(array) == 1 ? ",)" : ")";
    throw Error(
        ErrorKind::index,
        strf("index [{}] is out of bounds for '{}' of shape ({}{}{}, whenever this runs{}", index,
             array.name, shape, end, has_offset ? strf(" and offset ({}{}", offset, end) : "",
             is_from_end && !has_offset
                 ? "; a negative index does not count from the end, so use shape[0] - 1"
                 : ""),
        k_.where(k_[access]));
  }

  const Kernel& k_;
  analysis::IndexAnalysis indices_;
  std::vector<std::pair<Value, bool>> strays_;  // Each with whether it may not run.
  std::map<Line, bool> may_be_inside_;
};

}  // namespace

void refuse_stray_indices(Kernel& kernel) { Search(kernel).refuse_any(); }

}  // namespace ly::passes
