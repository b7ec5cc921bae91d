#include "distribute/confine.h"

#include <algorithm>
#include <optional>
#include <tuple>

#include "frontend/tensor.h"
#include "ir/views.h"

namespace ly::distribute {
namespace {

using ir::Op;
using ir::Value;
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

}  // namespace

Confiner::Confiner(const Findings& findings, bool checks_all)
    : Rewriter(findings.outline.kernel),
      outline_(findings.outline),
      demands_(findings.demands),
      steps_(findings.steps),
      territory_(outline_, findings.forms, demands_, b, [this](Value v) { return map(v); }),
      forms_(findings.forms),
      stencils_(findings.stencils),
      particle_loops_(findings.particle_loops),
      clusters_(find_clusters(outline_, forms_)),
      checks_all_(checks_all),
      draws_(std::ranges::count(old.insts, Op::random, &ir::Inst::op) != 0) {}

void Confiner::rewrite(Value v) {
  const Op op = old[v].op;
  if (const auto particles = particle_loops_.find(v); particles != particle_loops_.end()) {
    return rewrite_particle_loop(v, particles->second);
  }
  if (op == Op::for_ || op == Op::parallel) return rewrite_loop(v);
  const bool is_term = demands_.totals().terms.contains(v);
  const bool is_harmless =
      ir::has(op, ir::Pure | ir::Frontend) || op == Op::if_ || op == Op::get || op == Op::set;
  if (is_harmless && !is_term) {
    copy(v);
    if (op == Op::get) reads_of_variables[v] = map(v);
    return;
  }
  const ir::Values given = old[v].type == Scalar::none ? old[v].results : ir::Values{v};
  bind(given, for_ranks(demands_.of(v), given, [&] {
         if (outline_.field_of(v) != nullptr) return rewrite_access(v, given);
         if (is_term) {
           const Value before = add_term(v);
           return given.empty() ? ir::Values{} : ir::Values{before};
         }
         if (outline_.attribute_of(v) == nullptr) {
           copy(v);
           return map(given);
         }
         ir::Inst access = mapped(v);
         ir::ElementAccess{access}.index(0) = slot_;
         const Value made = b.emit(std::move(access));
         return given.empty() ? ir::Values{} : ir::Values{made};
       }));
}

ir::Values Confiner::rewrite_body(const ir::Block& block) {
  const auto outer = std::exchange(tested_, {});
  const ir::Values yields = Rewriter::rewrite_body(block);
  tested_ = outer;
  return yields;
}

ir::Values Confiner::only_if(Value condition, const ir::Values& like,
                             const std::function<ir::Values()>& build) {
  return b.if_(condition, build, [&] {
    ir::Values zeros;
    for (const Value v : like) zeros.push_back(b.integer(old.type(v), 0));
    return zeros;
  });
}

ir::Values Confiner::for_ranks(const Demand& demand, const ir::Values& like,
                               const std::function<ir::Values()>& build) {
  return only_if(is_needed(demand), like, [&] {
    const Demand* outer = std::exchange(met_, &demand);
    const ir::Values results = build();
    met_ = outer;
    return results;
  });
}

Value Confiner::is_needed(const Demand& demand) {
  const bool is_known = met_ != nullptr && !met_->is_of_all() && met_->owners == demand.owners;
  return is_known ? b.boolean(true) : territory_.has(demand);
}

void Confiner::rewrite_loop(Value v) {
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
  if (const auto margins = steps_.margins.find(v); margins != steps_.margins.end()) {
    take_part(loop, margins->second);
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

// Each rim lies beyond one margin, and within those before it.
void Confiner::take_part(ir::Inst& loop, const std::vector<Margin>& margins) {
  const ir::CountedLoop ranges{loop};
  const Value is_interior = b.eq(part(), b.i32(1));
  for (int number = 2; const Margin& margin : margins) {
    const auto axis = static_cast<std::size_t>(old[margin.index].imm);
    Value& begin = ranges.begin(axis);
    Value& end = ranges.end(axis);
    const Value cut = b.min(b.max(like(begin, margin.limit), begin), end);
    const Value is_within = b.bit_or(is_interior, b.lt(b.i32(number), part()));
    const Value is_beyond = b.eq(part(), b.i32(number++));
    begin = b.select(margin.is_upper ? is_beyond : is_within, cut, begin);
    end = b.select(margin.is_upper ? is_within : is_beyond, cut, end);
  }
}

void Confiner::rewrite_particle_loop(Value v, const ParticleLoop& particles) {
  const ir::Block& body = old[v].body();
  ir::Inst loop = mapped(v);
  Value is_here;
  if (particles.index) {
    const ir::CountedLoop ranges{loop};
    const auto axis = static_cast<std::size_t>(old[particles.index].imm);
    const Value begin = ranges.begin(axis);
    const Value end = ranges.end(axis);
    const Value is_empty = b.le(end, begin);
    const Value starts_within = b.le(like(begin, 0), begin);
    const Value ends_within = b.le(end, like(end, particles.count));
    require_particle(b.bit_or(is_empty, b.bit_and(starts_within, ends_within)), v,
                     b.select(starts_within, b.sub(end, like(end, 1)), begin), particles.count);
    ranges.begin(axis) = like(begin, 0);
    ranges.end(axis) = b.cast(b.type(end).scalar, count_of(particles.particles));
    open_like(body);
    slot_ = map(particles.index);
    const int ids = outline_.distribution.particle_ids.at(particles.particles);
    const Value id = b.cast(b.type(end).scalar, b.load(ids, {slot_}));
    bind(particles.index, id);
    is_here = b.bit_and(b.bit_or(b.le(begin, like(id, 0)), b.le(begin, id)),
                        b.bit_or(b.le(like(id, particles.count), end), b.lt(id, end)));
  } else {
    open_like(body);
    const Value id = territory_.compute(particles.id);
    require_particle(lies_in({id}, {{0, particles.count}}), v, id, particles.count);
    slot_ = slot_of(particles.particles, id);
    is_here = b.le(b.i32(0), slot_);
  }
  b.when(is_here, [&] { rewrite_body(body); });
  loop.regions.push_back(b.close(map(body.yields)));
  b.emit(std::move(loop));
}

void Confiner::require_particle(Value condition, Value loop, Value id, std::int64_t count) {
  Message message{.is_failure = true,
                  .pieces = {{"this loop comes to the particle ", b.type(id).scalar, "%d"},
                             {strf(", but there are {}", count), Scalar::none, {}}},
                  .where = old.where(old[loop])};
  b.when(b.bit_not(condition), [&] { b.report(std::move(message), {id}); }, ir::Unlikely);
}

ir::Values Confiner::rewrite_access(Value v, const ir::Values& given) {
  const Subdomain& subdomain = outline_.field_of(v)->subdomain;
  if (can_share_test(v)) return {rewrite_clustered(v, clusters_.at(v))};
  const bool is_by_particle = particle_loops_.contains(outline_.nest_of(v));
  ir::Inst access = mapped(v);
  for (std::size_t k = 0; k < subdomain.axes.size(); ++k) {
    if (!subdomain.axes[k].is_cut() && !stencils_.of(v).offsets[k].is_zero()) continue;
    Value& index = ir::ElementAccess{access}.index(k);
    index = subdomain.axes[k].held_index(b, index, /*may_be_far=*/is_by_particle);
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

/// Whether all that can go wrong with an access is that its cell is not held.
bool Confiner::can_share_test(Value v) const {
  const auto cluster = clusters_.find(v);
  const Subdomain& subdomain = outline_.field_of(v)->subdomain;
  if (cluster == clusters_.end() || !outline_.is_placed_by_hand(v)) return false;
  if (!subdomain.has_corners || (!subdomain.is_checked && !checks_all_)) return false;
  for (std::size_t k = 0; const auto& [begin, end] : held_by(subdomain)) {
    const Range offsets = cluster->second.axes[k++].offsets;
    if (offsets.most - offsets.least >= end - begin) return false;
  }
  if (old[v].op != Op::load) return steps_.scatters.contains(v);
  return overwritten_before(v, outline_, forms_).empty();
}

// With no branch around each access, neighbouring elements still move together. A cluster that is
// not held goes to cells that are, and has no effect there.
Value Confiner::rewrite_clustered(Value v, const Clustered& cluster) {
  const Subdomain& subdomain = outline_.field_of(v)->subdomain;
  const bool is_by_particle = particle_loops_.contains(outline_.nest_of(v));
  const Box held = held_by(subdomain);
  ir::Inst access = mapped(v);
  Value is_held = b.boolean(true);
  ir::Values farthest;
  for (std::size_t k = 0; const auto& [old_base, offset, offsets] : cluster.axes) {
    const Value base = subdomain.axes[k].held_index(b, map(old_base), is_by_particle);
    const Value last = like(base, held[k].second - 1 - offsets.most);
    const Value safe = b.min(b.max(base, like(base, held[k].first - offsets.least)), last);
    is_held = b.bit_and(is_held, b.eq(safe, base));
    const Value outward =
        b.select(b.lt(last, base), like(base, offsets.most), like(base, offsets.least));
    farthest.push_back(b.add(map(old_base), outward));
    ir::ElementAccess{access}.index(k++) = b.add(safe, like(base, offset));
  }
  fail_when(b.bit_not(is_held), v, absence(v, {}), std::move(farthest));
  const ir::Type type = access.type;
  if (access.op == Op::load)
    return b.select(is_held, b.emit(std::move(access)), b.integer(type, 0));
  Value& value = ir::ElementAccess{access}.value();
  value = b.select(is_held, value, b.constant(type, identity_of(access.combine, type.scalar)));
  return b.emit(std::move(access));
}

std::string Confiner::absence(Value v, const std::string& why) const {
  const Subdomain& subdomain = outline_.field_of(v)->subdomain;
  const char* advice = "give the grid more ghosts, or keep the index within the grid";
  if (particle_loops_.contains(outline_.nest_of(v))) {
    advice =
        "a particle reaches only cells near its own, so check the cell size and the origin of the "
        "particles, or give the grid more ghosts";
  } else if (outline_.is_placed_by_hand(v)) {
    advice =
        "loop over the field or over the grid's ndrange(...), test its owns(...), or give "
        "it more ghosts";
  }
  return strf("is not on rank {}, which holds {} with the ghosts; {}", subdomain.rank,
              as_slices(held_by(subdomain)), why.empty() ? advice : why);
}

void Confiner::test_access(Value v, const ir::Values& indices, Value is_held,
                           const std::string& why) {
  const Subdomain& subdomain = outline_.field_of(v)->subdomain;
  fail_when(b.bit_not(is_held), v, absence(v, why));

  const Box writable = writable_by(subdomain);
  const Value is_ghost = b.bit_and(is_held, b.bit_not(lies_in(indices, writable)));
  const bool is_scatter = steps_.scatters.contains(v);
  if (ir::has(old[v].op, ir::Writes) && !is_scatter) {
    const char* advice =
        "ghosts can only be updated, with one operation such as +=, in a loop that does not read "
        "the field";
    fail_when(is_ghost, v,
              strf("is a ghost on rank {}, which may write only {}; {}", subdomain.rank,
                   as_slices(writable), why.empty() ? advice : why));
    return;
  }
  if (!subdomain.has_corners) {
    fail_when(b.bit_and(is_held, lies_diagonally(indices, writable)), v,
              strf("is a diagonal ghost on rank {}, which corners=False leaves unfilled",
                   subdomain.rank));
  }
  if (is_scatter) return;
  for (const Overwritten& cells : overwritten_before(v, outline_, forms_)) {
    fail_when(b.bit_and(is_ghost, lies_in(v, cells)), v,
              strf("is a ghost on rank {}, and stale since its owner may have written it on line "
                   "{}; read it in a later loop at the top of a kernel that does not call owns",
                   subdomain.rank, old.where(old[cells.write]).line));
  }
}

Value Confiner::lies_in(const ir::Values& indices, const Box& box) {
  Value all = b.boolean(true);
  for (std::size_t k = 0; k < box.size(); ++k) {
    all = b.bit_and(all, b.le(like(indices[k], box[k].first), indices[k]));
    all = b.bit_and(all, b.lt(indices[k], like(indices[k], box[k].second)));
  }
  return all;
}

Value Confiner::lies_diagonally(const ir::Values& indices, const Box& box) {
  Value once = b.boolean(false);
  Value twice = b.boolean(false);
  for (std::size_t k = 0; k < box.size(); ++k) {
    const Value is_outside = b.bit_not(lies_in({indices[k]}, {box[k]}));
    twice = b.bit_or(twice, b.bit_and(once, is_outside));
    once = b.bit_or(once, is_outside);
  }
  return twice;
}

Value Confiner::lies_in(Value access, const Overwritten& cells) {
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

void Confiner::fail_when(Value condition, Value access, const std::string& complaint,
                         ir::Values indices) {
  // The components of an element share one test.
  if (!tested_.emplace(condition, b.location).second) return;
  const Distribution::Field& field = *outline_.field_of(access);
  Message message{.is_failure = true, .pieces = {}, .where = old.where(old[access])};
  for (std::size_t k = 0; k < field.subdomain.axes.size(); ++k) {
    if (k == indices.size()) indices.push_back(map(ir::ElementAccess{old[access]}.index(k)));
    message.pieces.push_back({k == 0 ? field.name + "[" : ", ", b.type(indices[k]).scalar, "%d"});
  }
  message.pieces.push_back({"] " + complaint, Scalar::none, {}});
  b.when(condition, [&] { b.report(std::move(message), std::move(indices)); }, ir::Unlikely);
}

}  // namespace ly::distribute
