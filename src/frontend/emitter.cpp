#include "frontend/emitter.h"

namespace ly::frontend {

Emitter::Emitter(ir::Kernel& kernel, Options options) : builder_(kernel), options_(options) {
  builder_.fast_math = options.fast_math;
  if (!options.trusts_indices) {
    kernel.stray_reads = options.check_bounds ? ir::Stray::raised : ir::Stray::noticed;
    kernel.stray_writes = options.drops_stray_writes ? ir::Stray::ignored : ir::Stray::raised;
  }
  open(RegionKind::body);
}

std::uint32_t Emitter::add_location(SourceLocation where) {
  kernel().locations.push_back(std::move(where));
  return static_cast<std::uint32_t>(kernel().locations.size() - 1);
}

void Emitter::warn(std::string text) {
  if (warned_.emplace(builder_.location, text).second) {
    warnings_.push_back({std::move(text), where()});
  }
}

ir::Values Emitter::open(RegionKind kind, const std::vector<ir::Type>& params) {
  const auto id = static_cast<RegionId>(regions_.size());
  const Region parent = regions_[current()];
  const bool runs_once =
      kind == RegionKind::always || kind == RegionKind::never || kind == RegionKind::branch;
  regions_.push_back({
      .is_open = true,
      .is_top_level =
          kind == RegionKind::body || (kind == RegionKind::always && parent.is_top_level),
      .is_dead = parent.is_dead || kind == RegionKind::never,
      // Only what is summed within a parallel loop may be regrouped.
      .keeps_order = kind != RegionKind::parallel_loop && (parent.keeps_order || open_.empty()),
      .loop = runs_once ? parent.loop : id,
      .parallel_loop = kind == RegionKind::parallel_loop ? id : parent.parallel_loop,
  });
  open_.push_back(id);
  builder_.keeps_order = regions_[id].keeps_order;
  return builder_.open(params);
}

ir::Block Emitter::close(ir::Values yields) {
  regions_[current()].is_open = false;
  open_.pop_back();
  builder_.keeps_order = regions_[current()].keeps_order;
  return builder_.close(std::move(yields));
}

bool Emitter::sees(RegionId region) const {
  while (regions_[region].heir != 0) region = regions_[region].heir;
  return regions_[region].is_open;
}

bool Emitter::begin_check(ir::Value fails) {
  if (kernel().is_integer(fails, 0)) return false;
  RegionId& region = checked_[fails];
  if (sees(region)) return false;
  region = current();
  return true;
}

Variable& Emitter::add_variable(Scalar type, Shape shape) {
  return variables_.emplace_back(Variable{
      .storage = builder_.variable(type, shape.size()),
      .cols = shape.cols,
      .parallel_loop = parallel_loop(),
      .known = std::vector<Variable::Known>(static_cast<std::size_t>(shape.size())),
  });
}

Variable::Known* Emitter::known_entry(Variable& variable, ir::Value index) {
  const auto k = static_cast<std::size_t>(kernel().integer(index).value_or(-1));
  return k < variable.known.size() && !is_shared(variable) ? &variable.known[k] : nullptr;
}

void Emitter::forget(Variable& variable, ir::Value index) {
  const auto k = static_cast<std::size_t>(kernel().integer(index).value_or(-1));
  if (k < variable.known.size()) {
    variable.known[k] = {};
  } else {
    variable.known.assign(variable.known.size(), {});
  }
}

ir::Value Emitter::get(Variable& variable, ir::Value index) {
  Variable::Known* known = known_entry(variable, index);
  if (known == nullptr) return builder_.get(variable.storage, index);
  // Inside a further loop, a store that has yet to be translated may run first.
  if (!sees(known->region) || regions_[known->region].loop != regions_[current()].loop) {
    *known = {builder_.get(variable.storage, index), current()};
  }
  return known->value;
}

void Emitter::set(Variable& variable, ir::Value index, ir::Value value) {
  builder_.set(variable.storage, index, value);
  if (Variable::Known* known = known_entry(variable, index)) {
    *known = {value, current()};
  } else {
    forget(variable, index);
  }
}

ir::Value Emitter::update(Combine combine, Variable& variable, ir::Value index, ir::Value value) {
  if (known_entry(variable, index) == nullptr) {
    forget(variable, index);
    return builder_.update(combine, variable.storage, index, value);
  }
  const ir::Value old = get(variable, index);
  set(variable, index, builder_.binary(ir::op_of(combine), old, value));
  return old;
}

}  // namespace ly::frontend
