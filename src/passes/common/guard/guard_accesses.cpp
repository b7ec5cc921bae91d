// A stretch of code with several accesses gets one test. If that passes, the stretch runs as it
// would with no checks. Otherwise a second version of it tests each element by itself, in scalar
// code. The passing case so costs a comparison for each axis and a branch. An inner loop is such a
// stretch for the accesses that follow its index.

#include <algorithm>
#include <functional>
#include <map>
#include <optional>
#include <set>

#include "analysis/cost.h"
#include "analysis/effects.h"
#include "analysis/extents.h"
#include "analysis/shapes.h"
#include "ir/rewriter.h"
#include "ir/views.h"
#include "passes/common/guard/index_tests.h"
#include "passes/common/guard/stray_reports.h"
#include "passes/emit/remarks.h"
#include "passes/passes.h"

namespace ly::passes {
namespace {

using namespace ir;

// The instructions between two accesses that share a test, which are compiled twice.
constexpr std::size_t kLongestGap = 40;
constexpr std::size_t kLongestGapInElement = 8;
constexpr std::int64_t kLargestLoop = 600;
/// Up to this many elements can be tested one by one, with no second version.
constexpr std::size_t kFewElements = 2;

/// Instructions of a block that start and end with an access to be tested.
struct Stretch {
  ValueSpan code;
  IndexTests tests;
  std::size_t elements = 0;
  std::set<Value> loaded;  ///< The accesses, and what depends on them.
};

class Guard : public Rewriter {
 public:
  Guard(const Kernel& kernel, ArrayFilter is_due)
      : Rewriter(kernel), is_due_(is_due), uses_(analysis::count_uses(kernel)), reports_(kernel) {}

 private:
  bool needs_test(Value v) const {
    return axes_to_check(old, old[v]) != 0 && !tested_.contains(v) &&
           (is_due_ == nullptr || is_due_(old.array_of(old[v])));
  }

  /// The longest that starts `code` and can be tested beforehand.
  Stretch find_stretch(ValueSpan code, bool is_one_element) const {
    Stretch stretch;
    std::set<IndexTests> elements;
    const auto is_loaded = [&](Value v) { return stretch.loaded.contains(v); };
    const std::size_t longest_gap = is_one_element ? kLongestGapInElement : kLongestGap;
    for (std::size_t k = 0; k < code.size() && k <= stretch.code.size() + longest_gap; ++k) {
      const Inst& inst = old[code[k]];
      if (!is_array_access(inst) && !(has(inst.op, Pure) && inst.results.empty())) break;
      if (needs_test(code[k])) {
        const IndexTests own(old, inst);
        if (std::ranges::any_of(own.bases(), is_loaded)) break;
        if (is_one_element && k > 0 && own != stretch.tests) break;
        stretch.tests.merge(own);
        elements.insert(own);
        stretch.code = code.first(k + 1);
      }
      if (is_array_access(inst) || std::ranges::any_of(inst.args, is_loaded)) {
        stretch.loaded.insert(code[k]);
      }
    }
    stretch.elements = elements.size();
    return stretch;
  }

  Value any_fails(const Stretch& stretch) {
    const std::set<Value> inside(stretch.code.begin(), stretch.code.end());
    std::set<Value> needed;
    const std::function<void(Value)> compute = [&](Value v) {
      if (!inside.contains(v) || !needed.insert(v).second) return;
      std::ranges::for_each(old[v].args, compute);
      visit(v);
    };
    std::ranges::for_each(stretch.tests.bases(), compute);
    return stretch.tests.any_fails(b, [this](Value v) { return map(v); });
  }

  /// Later passes must still see how indices are related, and which values are products.
  bool is_recomputed(Value v, const Stretch& stretch) const {
    const Inst& inst = old[v];
    if (!has(inst.op, Pure)) return false;
    if (inst.op == Op::mul || inst.op == Op::neg) return true;
    const bool is_shifted = inst.op == Op::add && old.integer(Binary{inst}.rhs());
    return is_integer(inst.type.scalar) && (is_shifted || !stretch.loaded.contains(v));
  }

  /// All who use a product must see it rounded, or none, so one that is computed twice cannot fuse.
  void keep_shared_products_rounded(const Stretch& stretch) {
    std::map<Value, std::uint32_t> uses_inside;
    for (const Value v : stretch.code) {
      for (const Value arg : old[v].args) ++uses_inside[arg];
    }
    for (const Value v : stretch.code) {
      const std::uint32_t inside = uses_inside[v];
      if (old[v].op == Op::mul && inside != 0 && inside != uses_[v]) rounded_.insert(v);
    }
  }

  void emit_versions(const Stretch& stretch, Value fails, const std::function<void()>& emit_rare) {
    keep_shared_products_rounded(stretch);
    Values results;
    for (const Value v : stretch.code) {
      if (old.type(v).scalar != Scalar::none && !is_recomputed(v, stretch)) results.push_back(v);
    }
    const auto rare = [&] {
      emit_rare();
      return map(results);
    };
    const auto usual = [&] {
      for (const Value v : stretch.code) visit(v);
      return map(results);
    };
    bind(results, b.if_(fails, rare, usual, Unlikely));
    for (const Value v : stretch.code) {
      if (is_recomputed(v, stretch)) visit(v);
    }
  }

  void skip_accesses(ValueSpan code) {
    for (const Value v : code) {
      if (!needs_test(v)) {
        visit(v);
        continue;
      }
      const Inst access = mapped(v);
      b.location = old[v].location;
      reports_.emit(b, v, ElementAccess{access}.indices());
      // A loop of compare-and-swap must end.
      if (access.op == Op::atomic_swap) bind(v, ElementAccess{access}.expected());
      if (access.op == Op::load || access.op == Op::atomic) bind(v, b.integer(access.type, 0));
    }
  }

  bool lanes_agree(const Stretch& stretch) {
    if (!shapes_) shapes_.emplace(old);
    const analysis::Shapes& shapes = *shapes_;
    return std::ranges::all_of(stretch.tests.bases(),
                               [&](Value v) { return shapes[v].is_uniform(); });
  }

  /// The accesses of an innermost loop that are a constant away from its index, as a list's are.
  Values following_index(const Inst& loop) const {
    Values found;
    if (loop.op != Op::for_ || analysis::code_size(old, loop.body()) > kLargestLoop) return found;
    bool may_copy = true;
    walk(old, loop.body(), [&](Value v, const Inst& inst) {
      may_copy &=
          has(inst.op, Pure) || is_array_access(inst) || inst.op == Op::if_ || inst.op == Op::fail;
      if (!needs_test(v)) return;
      const Values bases = IndexTests(old, inst).bases();
      if (std::ranges::count(bases, For{loop}.index()) == std::ssize(bases)) found.push_back(v);
    });
    return may_copy ? found : Values{};
  }

  void guard_loop(Value v, const Values& accesses) {
    const For loop{old[v]};
    b.location = old[v].location;
    IndexTests tests;
    for (const Value access : accesses) tests.merge({old, old[access]});
    const Value first = map(loop.begin());
    const Value last = b.sub(map(loop.end()), b.integer(b.type(first), 1));
    Value fails = b.lt(b.sub(last, first), b.integer(b.type(first), 0));  // It may wrap.
    for (const Value end : {first, last}) {
      fails = b.bit_or(fails, tests.any_fails(b, [&](Value) { return end; }));
    }
    const auto rare = [&] {
      const bool outer = std::exchange(in_lanes_, false);
      visit(v);
      in_lanes_ = outer;
      return map(old[v].results);
    };
    const auto usual = [&] {
      tested_ = {accesses.begin(), accesses.end()};
      visit(v);
      tested_.clear();
      return map(old[v].results);
    };
    fails = in_any_lane(b.bit_and(b.lt(first, map(loop.end())), fails));
    bind(old[v].results, b.if_(fails, rare, usual, Unlikely));
  }

  Value in_any_lane(Value condition) {
    if (!in_lanes_ || out.integer(condition)) return condition;
    return b.emit({.op = Op::some_lane, .type = Scalar::u1, .args = {condition}});
  }

  void guard(ValueSpan code, bool by_element) {
    while (!code.empty()) {
      if (!needs_test(code[0])) {
        const Values accesses = by_element ? Values{} : following_index(old[code[0]]);
        accesses.empty() ? visit(code[0]) : guard_loop(code[0], accesses);
        code = code.subspan(1);
        continue;
      }
      b.location = old[code[0]].location;
      Stretch stretch = find_stretch(code, by_element);
      if (by_element) {
        emit_versions(stretch, any_fails(stretch), [&] { skip_accesses(stretch.code); });
      } else if (stretch.elements <= kFewElements && (!in_lanes_ || lanes_agree(stretch))) {
        guard(stretch.code, /*by_element=*/true);
      } else {
        emit_versions(stretch, in_any_lane(any_fails(stretch)),
                      [&] { guard(stretch.code, /*by_element=*/true); });
      }
      code = code.subspan(stretch.code.size());
    }
  }

  Values rewrite_body(const Block& block) override {
    const std::uint32_t location = b.location;
    guard(block.body, /*by_element=*/is_due_ != nullptr);
    b.location = location;
    return map(block.yields);
  }

  void rewrite(Value v) override {
    const Inst& inst = old[v];
    if (inst.op == Op::lanes || inst.op == Op::in_order) {
      const bool outer = std::exchange(in_lanes_, inst.op == Op::lanes);
      copy(v);
      in_lanes_ = outer;
    } else if (rounded_.contains(v)) {
      Inst product = mapped(v);
      product.flags &= ~Fast;
      bind(v, b.emit(std::move(product)));
    } else {
      copy(v);
    }
  }

  ArrayFilter is_due_;
  ValueMap<std::uint32_t> uses_;
  StrayReports reports_;
  std::optional<analysis::Shapes> shapes_;
  std::set<Value> tested_;  // Before the open loop.
  std::set<Value> rounded_;
  bool in_lanes_ = false;
};

/// Those of vectors, and of arrays that were guarded before there were tasks, are found by their
/// messages.
void note_checks(Kernel& kernel) {
  for (const Value task : kernel.body.body) {
    const auto number = static_cast<std::size_t>(kernel[task].imm);
    walk(kernel, kernel[task].body(), [&](Value, const Inst& inst) {
      if (axes_to_check(kernel, inst) != 0)
        remark(kernel, number, Remark::Kind::bounds_check, inst);
      if (inst.op != Op::fail) return;
      const std::string& indexed = kernel.messages[static_cast<std::size_t>(inst.imm)].checked;
      if (indexed.empty()) return;
      remark(kernel, number, {Remark::Kind::bounds_check, indexed, kernel.where(inst)});
    });
  }
}

}  // namespace

void guard_accesses(Kernel& kernel, ArrayFilter is_due) {
  if (is_due == nullptr) note_checks(kernel);
  const auto is_guarded = [&](const Array& array) {
    return array.checked && (is_due == nullptr || is_due(array));
  };
  if (std::ranges::none_of(kernel.arrays, is_guarded)) return;
  if (analysis::has_unchecked_access(kernel)) {
    kernel = Guard(kernel, is_due).run();
    remove_dead_code(kernel);
  }
  for (Inst& inst : kernel.insts) {
    if (is_array_access(inst) && is_guarded(kernel.array_of(inst))) inst.in_bounds = 0;
  }
  for (Array& array : kernel.arrays) array.checked &= !is_guarded(array);
}

}  // namespace ly::passes
