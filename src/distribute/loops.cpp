#include "distribute/loops.h"

#include <algorithm>
#include <set>

#include "distribute/flow.h"
#include "ir/builder.h"
#include "ir/views.h"

namespace ly::distribute {
namespace {

using ir::Op;
using ir::Value;
using Kind = Distribution::OwnLoop::Kind;

bool draws(const Outline& outline, Value loop) {
  const auto is_random = [&](Value v) { return outline.kernel[v].op == Op::random; };
  return std::ranges::any_of(outline.items[std::size_t(outline.item_of(loop))].reached, is_random);
}

ParticleLoop particle_loop_of(Value access, const Outline& outline, Forms& forms) {
  const Distribution::Field& field = *outline.attribute_of(access);
  const Value nest = outline.nest_of(access);
  const std::optional<Form> id = forms.of(ir::ElementAccess{outline.kernel[access]}.index(0));
  if (outline.is_in_function(access) || outline.own_loop_of(access) || !id ||
      !forms.is_fixed_in(*id, nest) || forms.is_fixed_in(*id, {})) {
    outline.refuse(access,
                   strf("{0} belongs to distributed particles, so its index must come from an "
                        "outermost loop, as in 'for p in {0}', and not through a ti.real_func",
                        field.name));
  }
  ParticleLoop loop{field.particles, field.subdomain.axes[0].extent, *id};
  const bool is_drawing = draws(outline, nest);
  if (is_drawing && outline.kernel[nest].op != Op::parallel) {
    outline.refuse(access, "a serial loop over distributed particles cannot draw random numbers");
  }
  // Streams of random numbers start from the loop's own indices.
  for (const Value index : outline.kernel[nest].body().params) {
    if (*id == Form{{{index, 1}}} && !is_drawing) loop.index = index;
  }
  return loop;
}

ParticleLoops find_particle_loops(const Outline& outline, Forms& forms) {
  ParticleLoops loops;
  for (const Value v : outline.order) {
    if (outline.attribute_of(v) == nullptr) continue;
    if (outline.distribution.asks_ownership) {
      outline.refuse(v, "a kernel on distributed particles cannot call owns(); it needs no test");
    }
    const ParticleLoop loop = particle_loop_of(v, outline, forms);
    const ParticleLoop& first = loops.try_emplace(outline.nest_of(v), loop).first->second;
    if (first.particles != loop.particles || first.id != loop.id) {
      outline.refuse(v,
                     "an iteration may reach only one distributed particle, since any other may be "
                     "on another rank; let particles act on each other through the grid");
    }
  }
  return loops;
}

/// Whether a store certainly goes by a formula to another cell than the loop's own.
bool assigns_elsewhere(Value store, const Outline& outline, Forms& forms) {
  const auto& axes = outline.field_of(store)->subdomain.axes;
  bool is_elsewhere = false;
  for (std::size_t k = 0; k < axes.size(); ++k) {
    if (!axes[k].is_cut()) continue;
    const std::optional<Form> index = forms.index_of(store, k);
    if (!index) return false;
    const Value own = outline.own_index(store, axes[k]);
    is_elsewhere |= !own || *index != Form{{{own, 1}}};
  }
  return is_elsewhere;
}

/// The indices of the loops over fields around such stores.
std::set<Value> find_pushing(const Outline& outline, Forms& forms) {
  std::set<Value> indices;
  for (const Value v : outline.order) {
    if (outline.field_of(v) == nullptr || outline.kernel[v].op != Op::store) continue;
    if (outline.kind_of(v) != Kind::over_field || !assigns_elsewhere(v, outline, forms)) continue;
    for (Value loop = outline.loop_of(v); loop; loop = outline.loop_of(loop)) {
      for (const Value index : outline.kernel[loop].body().params) {
        const auto own = outline.distribution.own_loops.find(index);
        if (own == outline.distribution.own_loops.end()) continue;
        if (own->second.kind == Kind::over_field) indices.insert(index);
      }
    }
  }
  return indices;
}

/// Each rank would pair only its own cells or particles with its own cells.
void refuse_nesting(const Outline& outline) {
  for (const auto& [index, own] : outline.distribution.own_loops) {
    const Value loop = outline.parent(index);
    if (!loop || own.kind != Kind::over_field || !own.axis.is_cut()) continue;
    const bool is_in_particles = outline.kind_of(loop) == Kind::over_particles;
    if (!is_in_particles && !outline.is_in_function(loop) && !outline.own_index(loop, own.axis)) {
      continue;
    }
    outline.refuse(loop,
                   "a loop over a distributed field cannot lie in another, in a loop over "
                   "particles or in a ti.real_func; for this rank's cells alone, loop over the "
                   "grid's cells");
  }
}

}  // namespace

ParticleLoops sort_loops(ir::Kernel& kernel, Distribution& distribution) {
  ParticleLoops particle_loops;
  std::map<Value, Value> pushing;  // The loop of each index.
  {
    const Outline outline(kernel, distribution);
    Forms forms(outline);
    particle_loops = find_particle_loops(outline, forms);
    if (outline.is_wholly_by_hand()) return particle_loops;
    for (const Value index : find_pushing(outline, forms)) pushing[index] = outline.parent(index);
  }
  for (const auto& [loop, particles] : particle_loops) {
    for (const Value index : kernel[loop].body().params) {
      distribution.own_loops[index] = {Kind::over_particles};
    }
  }
  refuse_nesting(Outline(kernel, distribution));

  ir::Builder b(kernel);
  for (const auto& [index, loop] : pushing) {
    const std::int64_t extent = distribution.own_loops.extract(index).mapped().axis.extent;
    const auto axis = static_cast<std::size_t>(kernel[index].imm);
    ir::CountedLoop{kernel[loop]}.begin(axis) = b.integer(kernel.type(index), 0);
    ir::CountedLoop{kernel[loop]}.end(axis) = b.integer(kernel.type(index), extent);
  }
  return particle_loops;
}

}  // namespace ly::distribute
