#include "analysis/recurrence.h"

#include <algorithm>
#include <bit>
#include <map>
#include <optional>
#include <set>
#include <tuple>

#include "analysis/axis_use.h"
#include "analysis/dependence.h"
#include "analysis/inequalities.h"
#include "ir/views.h"

namespace ly::analysis {

using namespace ir;

namespace {

constexpr std::size_t kMostPairs = 6000;

using Sites = std::vector<const Site*>;

class Finder {
 public:
  explicit Finder(LoopSummary& loop)
      : loop_(loop),
        k_(loop.facts.kernel),
        use_(loop),
        nominal_(k_, {.resolve = [this](Value v) { return without_edges(v); }}) {}

  Recurrence run() {
    std::map<std::int64_t, Sites> by_array;
    std::set<std::tuple<std::int64_t, Op, Values, std::vector<Guard>>> seen;
    for (const Site& site : loop_.accesses) {
      const Array& array = k_.array_of(inst(site));
      const bool is_new =
          seen.emplace(inst(site).imm, inst(site).op, site.indices, site.guards).second;
      is_incomplete_ |= site.writes && (array.role != Role::data || array.alias_group >= 0);
      if ((is_new || site.writes) && array.role == Role::data && array.alias_group < 0) {
        by_array[inst(site).imm].push_back(&site);
      }
    }
    for (const auto& entry : by_array) search(entry.second);
    // The axes that keep their order become the innermost, and must overtake no other dependence.
    if (!loop_.prints.empty() || is_incomplete_) may_differ_ = use_.all();
    if (found_.axes != 0) found_.axes |= may_differ_ & ~((1U << std::countr_zero(found_.axes)) - 1);
    return std::move(found_);
  }

 private:
  const Inst& inst(const Site& site) const { return k_[site.value]; }

  bool is_unconditional(const Site& site) const {
    bool is_under_if = false;
    walk(k_, k_[loop_.loop].body(), [&](Value v, const Inst& each) {
      is_under_if |= each.op == Op::if_ && loop_.facts.positions.is_inside(site.value, v);
    });
    return !is_under_if;
  }

  /// Looks through a clamp or a wrap, which changes a neighbour only at the edge.
  Value without_edges(Value v) const {
    const Inst& each = k_[v];
    const bool limits = each.op == Op::min || each.op == Op::max || each.op == Op::mod ||
                        each.op == Op::bit_and || each.op == Op::select;
    if (!limits || use_.of(v) == 0) return v;
    const Value x = each.args.end()[-2];
    const Value y = each.args.back();
    if (each.op == Op::bit_and && k_.integer(y).value_or(0) < 7) return v;  // A colour, not a wrap.
    if (use_.of(y) == 0) return without_edges(x);
    return use_.of(x) == 0 && each.op != Op::mod ? without_edges(y) : v;
  }

  Dependence::Kind meeting(const Site& write, const Site& other) {
    for (std::size_t axis = 0; axis < write.indices.size(); ++axis) {
      const Interval x = loop_.facts.indices.range(write.indices[axis], write.value);
      const Interval y = loop_.facts.indices.range(other.indices[axis], other.value);
      if (x.high < y.low || y.high < x.low) return Dependence::Kind::never;
    }
    return dependence(loop_, write, other).kind;
  }

  /// Whether the element that a write reaches follows from the loop's own indices, on an axis.
  bool sweeps(const Site& write, std::size_t axis) const {
    const auto is_index = [&](const auto& stride) { return loop_.is_index(stride.first); };
    const auto& form = write.forms[axis];
    return form && !form->strides.empty() && std::ranges::all_of(form->strides, is_index);
  }

  /// The side of `x[i // 2]` or `x[0]`, for a loop of one axis that writes each `x[i]`.
  int side_by_proof(const Site& write, const Site& other, std::size_t axis) {
    const Value index = write.indices[axis];
    if (loop_.indices != Values{index} || !is_unconditional(write)) return 0;
    if (!prover_) prover_.emplace(k_, loop_.facts.indices);
    const auto holds = [&](const Polynomial& goal) { return prover_->proves(goal, other.value); };
    const CountedLoop range{k_[loop_.loop]};
    const Polynomial read = term_of(k_, other.indices[axis]);
    const bool overlaps = k_.integer(range.begin(0)) && k_.integer(range.end(0));
    if (holds(Polynomial(index) - read)) {
      return overlaps || holds(read - term_of(k_, range.begin(0))) ? 1 : 0;
    }
    const Polynomial last = term_of(k_, range.end(0)) - Polynomial(1);
    return holds(read - Polynomial(index)) && (overlaps || holds(last - read)) ? -1 : 0;
  }

  /// Positive if `other` reaches an element before that of `write`, and negative if one after. It
  /// is 0 unless another iteration is sure to write that element.
  int side_of(const Site& write, const Site& other) {
    if (!write.is_affine() || use_.fixed_by_guards(write) == use_.all()) return 0;
    int side = 0;
    for (std::size_t axis = 0; axis < write.indices.size(); ++axis) {
      const auto shift =
          (nominal_.polynomial(write.indices[axis]) - nominal_.polynomial(other.indices[axis]))
              .constant();
      if (shift == 0) continue;
      const bool is_pinned = (use_.of(write.indices[axis]) & use_.fixed_by_guards(write)) != 0;
      if (is_pinned && (use_.fixed_by_guards(other) & use_.of(write.indices[axis])) != 0) return 0;
      const int own = shift ? (*shift > 0 ? 1 : -1) : side_by_proof(write, other, axis);
      if (own == 0) return 0;
      if (side == 0 && sweeps(write, axis)) side = own;
    }
    return side;
  }

  /// The axes on which two iterations may differ that meet by these accesses.
  unsigned axes_between(const Site& write, const Site& other) const {
    unsigned equal = 0;
    for (std::size_t axis = 0; axis < write.indices.size(); ++axis) {
      const auto& form = write.forms[axis];
      if (write.indices[axis] != other.indices[axis] || !sweeps(write, axis)) continue;
      if (form && form->strides.size() == 1) equal |= use_.of(form->strides.begin()->first);
    }
    return use_.all() & ~equal;
  }

  /// Whether an iteration's answer depends on which others have reached a shared element before it.
  bool order_shows(const Site& write, const Site& other) const {
    const Inst& first = inst(write);
    if (first.op == Op::atomic) {
      // A look at an extremum, or at a counter before taking a slot, is only a short cut.
      return first.combine <= Combine::mul && inst(other).op == Op::load &&
             loop_.facts.uses[write.value] == 0 && is_unconditional(write);
    }
    const bool is_one_value =
        (use_.of(ElementAccess{first}.value()) & use_.shared_along(write)) == 0;
    if (is_one_value || (first.flags & inst(other).flags & Indivisible) != 0) return false;
    if (&write != &other) return has(inst(other).op, Reads);
    return (first.flags & Indivisible) == 0 && is_unconditional(write) && is_ever_read(write);
  }

  /// A variable that each iteration only uses for itself keeps no value.
  bool is_ever_read(const Site& write) const {
    if (k_.array_of(inst(write)).slot != kScratchSlot) return true;
    return loop_.facts.effects.of(k_.body).reads.contains(inst(write).imm);
  }

  void add(const Site& write, unsigned axes) {
    found_.axes |= axes;
    found_.writes.push_back(write.value);
  }

  void search(const Sites& sites) {
    if (sites.size() * static_cast<std::size_t>(std::ranges::count_if(sites, &Site::writes)) >
        kMostPairs) {
      is_incomplete_ = true;
      return;
    }
    std::set<int> sides_read;
    std::vector<std::pair<const Site*, unsigned>> shifted;
    for (const Site* write : sites) {
      for (const Site* other : write->writes ? sites : Sites{}) {
        const bool both_combine = inst(*write).op == Op::atomic && inst(*other).op == Op::atomic;
        const bool commute = both_combine && inst(*write).combine == inst(*other).combine &&
                             loop_.facts.uses[write->value] == 0;
        const auto kind = commute ? Dependence::Kind::never : meeting(*write, *other);
        // A test at launch only shows that the loop is too short for a shift to matter.
        if (kind < Dependence::Kind::unless_test) continue;
        const bool is_alike = write->indices == other->indices;
        if (kind == Dependence::Kind::possible || !is_alike)
          may_differ_ |= axes_between(*write, *other);
        if (both_combine) continue;
        const unsigned shared = use_.shared_along(*write);
        const bool meet = kind == Dependence::Kind::possible || is_alike;
        if (meet && shared != 0 && use_.shared_along(*other) != 0 && order_shows(*write, *other)) {
          add(*write, shared);
        }
        if (is_alike) continue;
        if (other->writes && !overwrites(*write, *other)) continue;
        const int side = side_of(*write, *other);
        if (side == 0) continue;
        if (!other->writes) sides_read.insert(side);
        shifted.emplace_back(write, axes_between(*write, *other));
      }
    }
    if (sides_read.size() == 2) return;
    for (const auto& [write, axes] : shifted) add(*write, axes);
    found_.moves |= !shifted.empty();
  }

  bool overwrites(const Site& write, const Site& other) const {
    const Value stored = ElementAccess{inst(write)}.value();
    const bool is_one_value = stored == ElementAccess{inst(other)}.value() && use_.of(stored) == 0;
    return inst(write).op == Op::store && !is_one_value && is_unconditional(write) &&
           is_unconditional(other);
  }

  LoopSummary& loop_;
  const Kernel& k_;
  AxisUse use_;
  IndexAnalysis nominal_;
  std::optional<Prover> prover_;
  Recurrence found_;
  unsigned may_differ_ = 0;  // The axes along which iterations may depend on one another.
  bool is_incomplete_ = false;
};

}  // namespace

bool is_plainly_independent(const Kernel& kernel, const Inst& loop) {
  struct Use {
    Values common;  // The index on each axis, where all accesses agree.
    bool writes = false;
    bool only_combines = true;
  };
  std::map<std::int64_t, Use> arrays;
  walk(kernel, loop.body(), [&](Value, const Inst& inst) {
    if (!is_array_access(inst)) return;
    const ValueSpan indices = ElementAccess{inst}.indices();
    Use& use = arrays.try_emplace(inst.imm, Use{to_values(indices)}).first->second;
    for (std::size_t k = 0; k < indices.size(); ++k) {
      if (use.common[k] != indices[k]) use.common[k] = {};
    }
    use.writes |= has(inst.op, Writes);
    use.only_combines &= inst.op == Op::atomic;
  });
  return std::ranges::all_of(arrays, [&](const auto& entry) {
    const Use& use = entry.second;
    const auto is_used = [&](Value index) { return std::ranges::count(use.common, index) != 0; };
    return !use.writes || use.only_combines || std::ranges::all_of(loop.body().params, is_used);
  });
}

Recurrence recurrence_in(LoopSummary& loop) { return Finder(loop).run(); }

}  // namespace ly::analysis
