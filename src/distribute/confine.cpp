// Rewrites a kernel into the part that one rank runs. Guards make it right; narrowing the loops
// makes it fast, and lets later passes fold the guards and the tests of accesses away.

#include <algorithm>
#include <optional>
#include <tuple>
#include <utility>

#include "distribute/demands.h"
#include "distribute/staleness.h"
#include "distribute/territory.h"
#include "ir/rewriter.h"
#include "ir/views.h"

namespace ly::distribute {
namespace {

using ir::Op;
using ir::Value;

/// The first index and the end, on each axis.
using Box = std::vector<std::pair<std::int64_t, std::int64_t>>;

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
        territory_(outline, forms, demands, b, [this](Value v) { return map(v); }),
        checks_all_(checks_all),
        draws_(std::ranges::count(old.insts, Op::random, &ir::Inst::op) != 0) {}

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

  Value is_needed(const Demand& demand) {
    const bool is_known = met_ != nullptr && !met_->is_of_all() && met_->owners == demand.owners;
    return is_known ? b.boolean(true) : territory_.has(demand);
  }

  void rewrite_loop(Value v) {
    const ir::Block& body = old[v].body();
    const Demand& demand = demands_.of_iteration(v);
    ir::Inst loop = mapped(v);
    const ir::CountedLoop ranges{loop};
    const auto is_sparse = [&](Value bound) { return old[bound].op == Op::active_end; };
    const bool is_box = std::ranges::none_of(old[v].args, is_sparse);
    // Streams of random numbers start from the loop's own indices.
    const bool may_renumber = old[v].op == Op::parallel && !draws_;
    std::map<Value, Territory::Span> periods;
    for (std::size_t k = 0; is_box && k < body.params.size(); ++k) {
      const Value index = body.params[k];
      const Territory::Span whole{ranges.begin(k), ranges.end(k)};
      const auto wrapping =
          may_renumber ? territory_.across_the_seam(demand, index, whole) : std::nullopt;
      if (wrapping) periods[index] = whole;
      std::tie(ranges.begin(k), ranges.end(k)) =
          wrapping ? *wrapping : territory_.narrowed(demand, index, whole);
    }
    if (is_box) ranges.end(0) = b.select(is_needed(demands_.of(v)), ranges.end(0), ranges.begin(0));

    open_like(body);
    for (const auto& [index, period] : periods) {
      const auto [first, end] = period;
      bind(index, b.add(first, b.binary(Op::mod, b.sub(map(index), first), b.sub(end, first))));
    }
    for_ranks(demand, {}, [&] {
      rewrite_body(body);
      return ir::Values{};
    });
    loop.regions.push_back(b.close(map(body.yields)));
    b.emit(std::move(loop));
  }

  Value like(Value other, std::int64_t number) { return b.integer(b.type(other), number); }

  ir::Values rewrite_access(Value v, const ir::Values& given) {
    const Subdomain& subdomain = outline_.field_of(v)->subdomain;
    ir::Inst access = mapped(v);
    for (std::size_t k = 0; k < subdomain.axes.size(); ++k) {
      Value& index = ir::ElementAccess{access}.index(k);
      index = subdomain.axes[k].held_index(b, index);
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
      advice = "let each cell read from its neighbours, or write to them in a loop over ti.ndrange";
      fail_when(is_ghost, v,
                strf("is a ghost on rank {}, which may write only {}; {}", subdomain.rank,
                     as_slices(writable), why.empty() ? advice : why));
      return;
    }
    if (!subdomain.has_corners && !is_by_hand) {
      fail_when(b.bit_and(is_held, lies_diagonally(indices, writable)), v,
                strf("is a diagonal ghost on rank {}, which corners=False leaves unfilled",
                     subdomain.rank));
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

  Value lies_diagonally(const ir::Values& indices, const Box& box) {
    Value once = b.boolean(false);
    Value twice = b.boolean(false);
    for (std::size_t k = 0; k < box.size(); ++k) {
      const Value is_outside = b.bit_not(lies_in({indices[k]}, {box[k]}));
      twice = b.bit_or(twice, b.bit_and(once, is_outside));
      once = b.bit_or(once, is_outside);
    }
    return twice;
  }

  Value lies_in(Value access, const Overwritten& cells) {
    const auto& axes = outline_.field_of(access)->subdomain.axes;
    const auto is_at_most = [&](Value low, Value high) {
      const Scalar type = frontend::promote(b.type(low).scalar, b.type(high).scalar);
      return b.le(b.cast(type, low), b.cast(type, high));
    };
    Value all = b.boolean(true);
    for (std::size_t k = 0; k < cells.spans.size(); ++k) {
      Value index = map(ir::ElementAccess{old[access]}.index(k));
      if (k < axes.size() && axes[k].is_periodic) {
        index = b.binary(Op::mod, index, like(index, axes[k].extent));
      }
      const auto& [least, most] = cells.spans[k];
      if (least) all = b.bit_and(all, is_at_most(territory_.compute(*least), index));
      if (most) all = b.bit_and(all, is_at_most(index, territory_.compute(*most)));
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
      indices.push_back(map(ir::ElementAccess{old[access]}.index(k)));
      message.pieces.push_back({k == 0 ? field.name + "[" : ", ", b.type(indices[k]).scalar, "%d"});
    }
    message.pieces.push_back({"] " + complaint, Scalar::none, {}});
    b.when(condition, [&] { b.report(std::move(message), std::move(indices)); }, ir::Unlikely);
  }

  const Outline& outline_;
  Forms& forms_;
  const Demands& demands_;
  Territory territory_;
  bool checks_all_;
  bool draws_;
  const Demand* met_ = nullptr;                       // By each rank that comes here.
  std::set<std::pair<Value, std::uint32_t>> tested_;  // Conditions and locations, in this block.
};

/// Of what is allowed, but will not give the results of one process.
void warn_of_differences(frontend::Emitter& e, const Outline& outline, Forms& forms,
                         const Sums& sums) {
  const auto warn = [&](Value v, std::string text) {
    e.ir().location = e.kernel()[v].location;
    e.warn(std::move(text));
  };
  if (sums.culprit) {
    warn(sums.culprit, strf("this {}; do it after the grid's all_reduce", sums.fault));
  }
  for (const Value v : outline.order) {
    const Distribution::Field* field = outline.field_of(v);
    if (field == nullptr || e.kernel()[v].op != Op::load || !is_in_race(v, outline, forms))
      continue;
    warn(v,
         strf("this reads cells of {} that other iterations write, so the result will depend on "
              "the number of ranks; write to another field, or update red and black cells in turn",
              field->name));
  }
}

}  // namespace

void Distribution::add(const frontend::Container& container) {
  for (const frontend::Access::Component& component : container.access.components) {
    fields.try_emplace(component.array, Field{container.name, *container.subdomain});
  }
}

void confine(frontend::Emitter& e, const Distribution& distribution, ir::Values& markers) {
  if (distribution.fields.empty()) return;
  const Outline outline(e.kernel(), distribution);
  Forms forms(outline);
  const Demands demands(outline, forms);
  warn_of_differences(e, outline, forms, demands.sums());
  Confiner confiner(outline, forms, demands, e.options().check_bounds);
  ir::Kernel confined = confiner.run();
  for (ir::Value& marker : markers) marker = confiner.reads_of_variables[marker];
  e.kernel() = std::move(confined);
}

}  // namespace ly::distribute
