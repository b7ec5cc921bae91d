// Rewrites a kernel into the part that one rank runs. Guards make it right; narrowing the loops
// makes it fast, and lets later passes fold the guards and the tests of accesses away.

#include <algorithm>
#include <optional>
#include <tuple>
#include <utility>

#include "frontend/subdomain/demands.h"
#include "frontend/subdomain/staleness.h"
#include "ir/rewriter.h"

namespace ly::frontend::subdomain {
namespace {

using ir::Op;
using ir::Value;

/// The first index and the end.
template <class T>
using Span = std::pair<T, T>;
using Box = std::vector<Span<std::int64_t>>;

/// The owned cells and their ghosts.
Box held_by(const Subdomain& subdomain) {
  Box box;
  for (const auto& axis : subdomain.axes) {
    box.emplace_back(axis.begin - axis.ghosts, axis.end + axis.ghosts);
  }
  return box;
}

/// Ghosts beyond a wall have no other owner, and may hold a boundary condition.
Box writable_by(const Subdomain& subdomain) {
  Box box = held_by(subdomain);
  for (std::size_t k = 0; k < box.size(); ++k) {
    const Subdomain::Axis& axis = subdomain.axes[k];
    if (axis.is_periodic || axis.begin > 0) box[k].first = axis.begin;
    if (axis.is_periodic || axis.end < axis.extent) box[k].second = axis.end;
  }
  return box;
}

std::string as_slices(const Box& box) {
  std::string text;
  for (const auto& [begin, end] : box)
    text += strf("{}{}:{}", text.empty() ? "" : ", ", begin, end);
  return "[" + text + "]";
}

class Confiner : public ir::Rewriter {
 public:
  Confiner(const Outline& outline, Forms& forms, const Demands& demands, bool checks_all)
      : Rewriter(outline.kernel),
        outline_(outline),
        forms_(forms),
        demands_(demands),
        checks_all_(checks_all) {}

  std::map<Value, Value> reads_of_variables;

 private:
  void rewrite(Value v) override {
    const Op op = old[v].op;
    if (op == Op::for_ || op == Op::parallel) return rewrite_loop(v);
    const bool is_harmless =
        ir::has(op, ir::Pure | ir::Frontend) || op == Op::if_ || op == Op::get || op == Op::set;
    if (is_harmless) {
      copy(v);
      if (op == Op::get) reads_of_variables[v] = map(v);
      return;
    }
    const ir::Values given = old[v].type == Scalar::none ? old[v].results : ir::Values{v};
    bind(given, for_ranks(demands_.of(v), given, [&] {
           if (outline_.field_of(v) != nullptr) return rewrite_access(v, given);
           copy(v);
           return map(given);
         }));
  }

  ir::Values rewrite_body(const ir::Block& block) override {
    const auto outer = std::exchange(tested_, {});
    const ir::Values yields = Rewriter::rewrite_body(block);
    tested_ = outer;
    return yields;
  }

  /// Builds code that only runs if `condition` holds, and otherwise gives a zero for each `like`.
  ir::Values only_if(Value condition, const ir::Values& like,
                     const std::function<ir::Values()>& build) {
    return b.if_(condition, build, [&] {
      ir::Values zeros;
      for (const Value v : like) zeros.push_back(b.integer(old.type(v), 0));
      return zeros;
    });
  }

  ir::Values for_ranks(const Demand& demand, const ir::Values& like,
                       const std::function<ir::Values()>& build) {
    return only_if(is_needed(demand), like, [&] {
      const Demand* outer = std::exchange(met_, &demand);
      const ir::Values results = build();
      met_ = outer;
      return results;
    });
  }

  void rewrite_loop(Value v) {
    const ir::Block& body = old[v].regions[0];
    ir::Inst loop = mapped(v);
    const auto is_sparse = [&](Value bound) { return old[bound].op == Op::active_end; };
    if (std::ranges::none_of(old[v].args, is_sparse)) {
      for (std::size_t k = 0; k < body.params.size(); ++k) {
        std::tie(loop.args[2 * k], loop.args[2 * k + 1]) =
            narrowed(v, body.params[k], {loop.args[2 * k], loop.args[2 * k + 1]});
      }
      loop.args[1] = b.select(is_needed(demands_.of(v)), loop.args[1], loop.args[0]);
    }
    open_like(body);
    for_ranks(demands_.of_pass(v), {}, [&] {
      rewrite_body(body);
      return ir::Values{};
    });
    loop.regions.push_back(b.close(map(body.yields)));
    b.emit(std::move(loop));
  }

  // Ownership.

  Value is_needed(const Demand& demand) {
    if (demand.is_of_all()) return b.boolean(true);
    if (met_ != nullptr && !met_->is_of_all() && met_->owners == demand.owners) {
      return b.boolean(true);
    }
    Value any = b.boolean(false);
    for (const int number : demand.owners) {
      Value all = b.boolean(true);
      for (const Coordinate& at : demands_.owner(number)) {
        if (at.index) all = b.bit_and(all, owns(at.axis, compute(*at.index)));
      }
      any = b.bit_or(any, all);
    }
    return any;
  }

  Value owns(const Subdomain::Axis& axis, Value index) {
    if (axis.is_periodic) index = b.binary(Op::mod, index, like(index, axis.extent));
    return b.bit_and(
        axis.begin == 0 ? b.boolean(true) : b.le(like(index, axis.begin), index),
        axis.end == axis.extent ? b.boolean(true) : b.lt(index, like(index, axis.end)));
  }

  /// The least range of a loop's index that holds all passes which this rank needs.
  Span<Value> narrowed(Value loop, Value index, Span<Value> range) {
    std::optional<Span<Value>> hull;
    for (const int number : demands_.of_pass(loop).owners) {
      Span<Value> own = range;
      for (const Coordinate& coordinate : demands_.owner(number)) {
        own = clipped(own, loop, index, coordinate);
      }
      hull =
          hull ? Span<Value>{b.min(hull->first, own.first), b.max(hull->second, own.second)} : own;
    }
    return hull.value_or(range);
  }

  Span<Value> clipped(Span<Value> range, Value loop, Value index, const Coordinate& coordinate) {
    if (!coordinate.index || !coordinate.index->terms.contains(index)) return range;
    Form rest = *coordinate.index;
    const std::int64_t slope = rest.terms.extract(index).mapped();
    if (slope < 0 || !forms_.is_fixed_in(rest, outline_.loop_of(loop))) return range;

    // In 64 bits, so that nothing overflows.
    const Subdomain::Axis& axis = coordinate.axis;
    const Value first = b.cast(Scalar::i64, range.first);
    const Value last = b.cast(Scalar::i64, range.second);
    const Value offset = b.cast(Scalar::i64, compute(rest));
    const auto cell_at = [&](Value i) { return b.add(b.mul(i, b.i64(slope)), offset); };
    const auto first_index_from = [&](Value cell) {
      return b.unary(Op::neg, b.binary(Op::floor_div, b.sub(offset, cell), b.i64(slope)));
    };
    const auto period_of = [&](Value cell) {
      return b.sub(cell, b.binary(Op::mod, cell, b.i64(axis.extent)));
    };
    Value begin = b.i64(axis.begin);
    Value end = b.i64(axis.end);
    if (axis.is_periodic) {  // The first and the last image of the block that the loop meets.
      begin = b.add(begin, period_of(b.add(cell_at(first), b.i64(axis.extent - axis.end))));
      end = b.add(end, period_of(b.sub(cell_at(b.sub(last, b.i64(1))), b.i64(axis.begin))));
    }
    const auto as_bound = [&](Value i) {
      if (old.type(index) == Scalar::i64) return i;
      return b.cast(Scalar::i32, b.min(b.max(i, b.i64(INT32_MIN)), b.i64(INT32_MAX)));
    };
    if (axis.is_periodic || axis.begin > 0) {
      range.first = b.max(range.first, as_bound(first_index_from(begin)));
    }
    if (axis.is_periodic || axis.end < axis.extent) {
      range.second = b.min(range.second, as_bound(first_index_from(end)));
    }
    return range;
  }

  Value like(Value other, std::int64_t number) { return b.integer(b.type(other), number); }

  Value compute(const Form& form) {
    const auto is_wide = [&](const auto& term) { return old.type(term.first) != Scalar::i32; };
    const Scalar type = std::ranges::any_of(form.terms, is_wide) ? Scalar::i64 : Scalar::i32;
    Value sum = b.integer(type, 0);
    std::map<Value, Value> copies;
    for (const auto& [term, coefficient] : form.terms) {
      sum = b.add(sum, b.mul(b.cast(type, compute(term, copies)), b.integer(type, coefficient)));
    }
    return b.add(sum, b.integer(type, form.constant));
  }

  /// The original may come later, or lie in a block that has closed.
  Value compute(Value term, std::map<Value, Value>& copies) {
    term = forms_.resolved(term);
    const ir::Inst& inst = old[term];
    if (!ir::has(inst.op, ir::Pure)) return map(term);
    if (const auto known = copies.find(term); known != copies.end()) return known->second;
    ir::Inst same{.op = inst.op, .type = inst.type, .flags = inst.flags, .imm = inst.imm};
    for (const Value arg : inst.args) same.args.push_back(compute(arg, copies));
    return copies[term] = b.emit(std::move(same));
  }

  // Accesses to split fields.

  ir::Values rewrite_access(Value v, const ir::Values& given) {
    const Subdomain& subdomain = outline_.field_of(v)->subdomain;
    ir::Inst access = mapped(v);
    for (std::size_t k = 0; k < subdomain.axes.size(); ++k) {
      access.args[k] = subdomain.axes[k].held_index(b, access.args[k]);
    }
    const std::string why = demands_.explain(v);
    const bool is_checked = checks_all_ || subdomain.is_checked || !why.empty();
    const Value is_held = is_checked ? lies_in(access.args, held_by(subdomain)) : b.boolean(true);
    if (is_checked) test_access(v, access.args, is_held, why);
    return only_if(is_held, given, [&] {
      const Value made = b.emit(std::move(access));
      return given.empty() ? ir::Values{} : ir::Values{made};
    });
  }

  void test_access(Value v, const ir::Values& indices, Value is_held, const std::string& why) {
    const Subdomain& subdomain = outline_.field_of(v)->subdomain;
    const bool is_by_hand = outline_.is_placed_by_hand(v);
    const char* advice = "give the grid more ghosts, or keep the index within the grid";
    if (is_by_hand) {
      advice =
          "loop over the field or over the grid's ndrange(...), test its owns(...), or give "
          "it more ghosts";
    }
    fail_when(b.bit_not(is_held), v,
              strf("is not on rank {}, which holds {} with the ghosts; {}", subdomain.rank,
                   as_slices(held_by(subdomain)), why.empty() ? advice : why));

    const Box writable = writable_by(subdomain);
    const Value is_ghost = b.bit_and(is_held, b.bit_not(lies_in(indices, writable)));
    if (ir::has(old[v].op, ir::Writes)) {
      advice = "let each cell read from its neighbours instead of writing to them";
      fail_when(is_ghost, v,
                strf("is a ghost on rank {}, which may write only {}; {}", subdomain.rank,
                     as_slices(writable), why.empty() ? advice : why));
      return;
    }
    for (const Overwritten& cells : overwritten_before(v, outline_, forms_)) {
      fail_when(b.bit_and(is_ghost, lies_in(v, cells)), v,
                strf("is a ghost on rank {}, and stale since its owner may have written it on line "
                     "{}; read it in a later kernel, after an exchange",
                     subdomain.rank, old.where(old[cells.write]).line));
    }
  }

  Value lies_in(const ir::Values& indices, const Box& box) {
    Value all = b.boolean(true);
    for (std::size_t k = 0; k < box.size(); ++k) {
      all = b.bit_and(all, b.le(like(indices[k], box[k].first), indices[k]));
      all = b.bit_and(all, b.lt(indices[k], like(indices[k], box[k].second)));
    }
    return all;
  }

  Value lies_in(Value access, const Overwritten& cells) {
    const auto& axes = outline_.field_of(access)->subdomain.axes;
    const auto is_at_most = [&](Value low, Value high) {
      const Scalar type = promote(b.type(low).scalar, b.type(high).scalar);
      return b.le(b.cast(type, low), b.cast(type, high));
    };
    Value all = b.boolean(true);
    for (std::size_t k = 0; k < cells.spans.size(); ++k) {
      Value index = map(old[access].args[k]);
      if (k < axes.size() && axes[k].is_periodic) {
        index = b.binary(Op::mod, index, like(index, axes[k].extent));
      }
      const auto& [least, most] = cells.spans[k];
      if (least) all = b.bit_and(all, is_at_most(compute(*least), index));
      if (most) all = b.bit_and(all, is_at_most(index, compute(*most)));
    }
    return all;
  }

  void fail_when(Value condition, Value access, const std::string& complaint) {
    // The components of an element share one test.
    if (!tested_.emplace(condition, b.location).second) return;
    const Distribution::Field& field = *outline_.field_of(access);
    Message message{.is_failure = true, .pieces = {}, .where = old.where(old[access])};
    ir::Values indices;
    for (std::size_t k = 0; k < field.subdomain.axes.size(); ++k) {
      indices.push_back(map(old[access].args[k]));
      message.pieces.push_back({k == 0 ? field.name + "[" : ", ", b.type(indices[k]).scalar, "%d"});
    }
    message.pieces.push_back({"] " + complaint, Scalar::none, {}});
    b.when(condition, [&] { b.report(std::move(message), std::move(indices)); }, ir::Unlikely);
  }

  const Outline& outline_;
  Forms& forms_;
  const Demands& demands_;
  bool checks_all_;
  const Demand* met_ = nullptr;                       // By each rank that comes here.
  std::set<std::pair<Value, std::uint32_t>> tested_;  // Conditions and locations, in this block.
};

}  // namespace
}  // namespace ly::frontend::subdomain

namespace ly::frontend {

void confine(Emitter& e, const Distribution& distribution, ir::Values& markers) {
  if (distribution.fields.empty()) return;
  const subdomain::Outline outline(e.kernel(), distribution);
  subdomain::Forms forms(outline);
  const subdomain::Demands demands(outline, forms);
  if (const subdomain::Sums& sums = demands.sums(); sums.culprit && sums.owners.empty()) {
    e.ir().location = e.kernel()[sums.culprit].location;
    e.warn(strf("this {}; one process would differ, so do it after the grid's all_reduce",
                sums.fault));
  }
  subdomain::Confiner confiner(outline, forms, demands, e.options().check_bounds);
  ir::Kernel confined = confiner.run();
  for (ir::Value& marker : markers) marker = confiner.reads_of_variables[marker];
  e.kernel() = std::move(confined);
}

}  // namespace ly::frontend
