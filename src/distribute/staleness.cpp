#include "distribute/staleness.h"

#include <algorithm>
#include <cstdlib>
#include <map>

#include "ir/views.h"

namespace ly::distribute {
namespace {

using ir::Op;
using ir::Value;

class History {
 public:
  History(Value read, const Outline& outline, Forms& forms)
      : read_(read),
        outline_(outline),
        kernel_(outline.kernel),
        forms_(forms),
        rank_(kernel_.array_of(kernel_[read]).axes.size()) {}

  bool counts(Value write) const {
    const Value shared = outline_.common_loop(outline_.loop_of(write), outline_.loop_of(read_));
    const bool is_called = outline_.is_in_function(write) || outline_.is_in_function(read_);
    // Who places the work by hand may know better, so only what is certain is held against them.
    if (outline_.is_wholly_by_hand()) {
      return !is_called && !shared && outline_.precedes(write, read_) && is_certain(write);
    }
    if (!outline_.share_an_item(write, read_)) return false;  // They are in different steps.
    if (is_called) return !outline_.is_placed_by_hand(write) || !outline_.is_placed_by_hand(read_);
    const Value own = outline_.own_loop_of(write);
    if (own && own == outline_.own_loop_of(read_) && kernel_[own].op == Op::parallel) return false;
    const bool repeats = shared && kernel_[shared].op != Op::parallel;
    if (!repeats && !outline_.precedes(write, read_)) return false;
    return !shared || !(never_meet(write, shared) || differ_in_colour(write));
  }

  Overwritten cells_of(Value write) const {
    const auto& axes = outline_.field_of(write)->subdomain.axes;
    Overwritten cells{write, std::vector<Overwritten::Span>(rank_)};
    for (std::size_t k = 0; k < rank_; ++k) {
      const std::optional<Form> index = forms_.index_of(write, k);
      if (!index) continue;
      const Overwritten::Span span{forms_.extreme(*index, false), forms_.extreme(*index, true)};
      const auto is_in_period = [&](const std::optional<Form>& end) {
        return end && end->terms.empty() && 0 <= end->constant && end->constant < axes[k].extent;
      };
      const bool is_periodic = k < axes.size() && axes[k].is_periodic;
      if (!is_periodic || (is_in_period(span.least) && is_in_period(span.most))) {
        cells.spans[k] = span;
      }
    }
    return cells;
  }

  std::optional<Race> race_with(Value write) const {
    const Value nest = outline_.nest_of(read_);
    if (kernel_[nest].op != Op::parallel || outline_.nest_of(write) != nest) return std::nullopt;
    for (Value outer = outline_.parent(write); outer; outer = outline_.parent(outer)) {
      if (kernel_[outer].op == Op::if_) return std::nullopt;
    }
    const auto& axes = outline_.field_of(write)->subdomain.axes;
    bool crosses_a_cut = false;
    std::map<Value, std::int64_t> distances;  // Back to the iteration that writes, by index.
    for (std::size_t k = 0; k < rank_; ++k) {
      const std::optional<Form> a = forms_.index_of(write, k);
      const std::optional<Form> b = forms_.index_of(read_, k);
      if (!a || !b || a->terms != b->terms) return std::nullopt;
      if (a->constant == b->constant) continue;
      const auto steps_by_one = [&](const auto& term) {
        return kernel_[term.first].op == Op::param && std::abs(term.second) == 1;
      };
      const auto step = std::ranges::find_if(a->terms, steps_by_one);
      if (step == a->terms.end()) return std::nullopt;
      distances[step->first] = (a->constant - b->constant) * step->second;
      crosses_a_cut |= k < axes.size() && axes[k].is_cut();
    }
    if (!crosses_a_cut || may_be_skipped(write, nest) || differ_in_colour(write))
      return std::nullopt;
    return distances.begin()->second > 0 ? Race::with_earlier : Race::with_later;
  }

 private:
  bool may_be_skipped(Value write, Value loop) const {
    bool is_found = false;
    ir::walk(kernel_, kernel_[loop].body(), [&](Value v, const ir::Inst& inst) {
      if (!ir::is_exit(inst.op) || !outline_.precedes(v, write)) return;
      const Value target = inst.op == Op::return_ ? loop : outline_.target_of(v);
      for (Value outer = write; outer; outer = outline_.parent(outer)) is_found |= outer == target;
    });
    return is_found;
  }

  /// Whether a write is made to each cell of a loop over a field.
  bool is_certain(Value write) const {
    const Value loop = outline_.parent(write);
    if (!loop || !outline_.is_over_field(loop) || outline_.parent(loop)) return false;
    bool may_skip = may_be_skipped(write, loop);
    for (std::size_t k = 0; k < rank_; ++k) {
      const std::optional<Form> index = forms_.index_of(write, k);
      const Value given = forms_.resolved(ir::ElementAccess{kernel_[write]}.index(k));
      const bool is_plain = kernel_[given].op == Op::param;
      may_skip |= !index || (!is_plain && !forms_.is_fixed_in(*index, {}));
    }
    return !may_skip;
  }

  /// Whether the two reach different cells within each iteration of the parallel loop around them.
  bool never_meet(Value write, Value shared) const {
    const Value nest = outline_.nest_of(shared);
    const Value unordered = kernel_[nest].op == Op::parallel ? nest : Value{};
    for (std::size_t k = 0; k < rank_; ++k) {
      const std::optional<Form> a = forms_.index_of(write, k);
      const std::optional<Form> b = forms_.index_of(read_, k);
      const bool differ = a && b && a->terms == b->terms && a->constant != b->constant;
      if (differ && forms_.is_fixed_in(*a, unordered)) return true;
    }
    return false;
  }

  /// Whether the write keeps to the red squares of a chessboard, and the read to the black ones.
  bool differ_in_colour(Value write) const {
    Form colour;
    std::int64_t distance = 0;
    for (std::size_t k = 0; k < outline_.field_of(write)->subdomain.axes.size(); ++k) {
      const Subdomain::Axis& axis = outline_.field_of(write)->subdomain.axes[k];
      const std::optional<Form> a = forms_.index_of(write, k);
      const std::optional<Form> b = forms_.index_of(read_, k);
      if (!a || !b || a->terms != b->terms || (axis.is_periodic && axis.extent % 2 != 0))
        return false;
      colour = colour.plus(*a);
      distance += a->constant - b->constant;
    }
    if (distance % 2 == 0) return false;
    if (has_one_parity(colour)) return true;
    for (Value branch = outline_.parent(write); branch; branch = outline_.parent(branch)) {
      if (!is_in_first_arm(write, branch) || !is_in_first_arm(read_, branch)) continue;
      const ir::Inst& test = kernel_[forms_.resolved(ir::If{kernel_[branch]}.condition())];
      if (test.op != Op::eq || kernel_.type(ir::Binary{test}.lhs()) != Scalar::i32) continue;
      const std::optional<Form> left = forms_.of(ir::Binary{test}.lhs());
      const std::optional<Form> right = forms_.of(ir::Binary{test}.rhs());
      if (left && right && has_one_parity(colour.plus(*left).plus(*right))) return true;
    }
    return false;
  }

  /// Whether a form is even throughout the kernel, or odd throughout.
  bool has_one_parity(Form form) const {
    const auto takes_parity = [&](const auto& term) {
      const ir::Inst& inst = kernel_[term.first];
      if (inst.op != Op::mod && inst.op != Op::bit_and) return false;
      return kernel_.is_integer(ir::Binary{inst}.rhs(), inst.op == Op::mod ? 2 : 1);
    };
    for (;;) {
      std::erase_if(form.terms, [](const auto& term) { return term.second % 2 == 0; });
      const auto term = std::ranges::find_if(form.terms, takes_parity);
      if (term == form.terms.end()) return forms_.is_fixed_in(form, {});
      const std::optional<Form> operand = forms_.of(ir::Binary{kernel_[term->first]}.lhs());
      if (!operand) return false;
      form.terms.erase(term);
      form = form.plus(*operand);
    }
  }

  bool is_in_first_arm(Value v, Value branch) const {
    while (v && outline_.parent(v) != branch) v = outline_.parent(v);
    const ir::Inst& inst = kernel_[branch];
    return inst.op == Op::if_ && std::ranges::count(ir::If{inst}.then().body, v) != 0;
  }

  Value read_;
  const Outline& outline_;
  const ir::Kernel& kernel_;
  Forms& forms_;
  std::size_t rank_;
};

}  // namespace

std::vector<Overwritten> overwritten_before(Value read, const Outline& outline, Forms& forms) {
  const History history(read, outline, forms);
  std::vector<Overwritten> found;
  for (const Value write : outline.store_of(read).writes) {
    if (!history.counts(write)) continue;
    Overwritten cells = history.cells_of(write);
    if (std::ranges::count(found, cells.spans, &Overwritten::spans) == 0) {
      found.push_back(std::move(cells));
    }
  }
  return found;
}

std::set<Race> races_of(Value read, const Outline& outline, Forms& forms) {
  const History history(read, outline, forms);
  std::set<Race> races;
  for (const Value write : outline.store_of(read).writes) {
    if (const std::optional<Race> race = history.race_with(write)) races.insert(*race);
  }
  return races;
}

}  // namespace ly::distribute
