#include "driver/derivative.h"

#include <algorithm>
#include <cstddef>
#include <memory>
#include <string>
#include <utility>

#include "driver/engine.h"
#include "driver/field.h"
#include "driver/kernel.h"
#include "support/error.h"

namespace ly::driver {
namespace {

/// Declares the companions of a kernel's arrays in its draft.
class Pairing {
 public:
  Pairing(KernelDraft& draft, Derivation derivation)
      : draft_(draft),
        is_dual_(derivation == Derivation::forward),
        declares_(is_dual_ || derivation == Derivation::reverse) {}

  autodiff::Problem problem;

  void add_field(const std::shared_ptr<const Field>& field) {
    const std::shared_ptr<Field>& companion = is_dual_ ? field->dual : field->adjoint;
    if (!companion || !companion->is_placed()) return;
    const Access own = draft_.add_field(field, {});
    std::string name = array(own).name;
    if (!own.is_one_array && !own.element_shape.empty()) name.erase(name.rfind('.'));
    const Access other = declares_ ? draft_.add_field(companion, name + suffix()) : own;
    const auto same_range = [](const ir::Axis& a, const ir::Axis& b) {
      return a.first == b.first && a.extent == b.extent;
    };
    if (own.rank != other.rank ||
        !std::equal(array(own).axes.begin(), array(own).axes.begin() + own.rank,
                    array(other).axes.begin(), same_range)) {
      throw Error(ErrorKind::state, strf("{} must be placed with the shape and the offset of {}",
                                         companion->description(), field->description()));
    }
    pair(own, other);
    if (own.presence < 0 || top_level(own) != top_level(other)) return;
    for (const Access::Component& component : own.components) {
      problem.companions[component.array].presence = own.presence;
    }
  }

  void add_argument(std::span<const ArrayParameter> members, Role role) {
    const ArrayParameter& first = members[0];
    ArrayType type{.members = {},
                   .rank = first.rank,
                   .item_bytes = first.packed_stride * byte_size(first.element)};
    for (const ArrayParameter& member : members) {
      type.members.push_back({{}, member.element, member.element_shape});
    }
    const std::vector<Access> others =
        declares_ ? draft_.add_array(first.name + suffix(), type) : std::vector<Access>();
    for (std::size_t k = 0; k < members.size(); ++k) {
      if (!is_float(members[k].element)) continue;
      const int other = declares_ ? others[k].components[0].array : members[k].array;
      problem.companions[members[k].array] = {{{other, {}}}, role == Role::seed};
    }
  }

 private:
  const char* suffix() const { return is_dual_ ? ".dual" : ".grad"; }

  const ir::Array& array(const Access& access) const {
    return draft_.ir().arrays[static_cast<std::size_t>(access.components[0].array)];
  }

  /// The outermost sparse node above a field, or -1.
  int top_level(const Access& access) const {
    int top = -1;
    for (int level = array(access).level; level >= 0;) {
      top = std::exchange(level, draft_.ir().levels[static_cast<std::size_t>(level)].parent);
    }
    return top;
  }

  void pair(const Access& own, const Access& other) {
    if (own.is_one_array && other.is_one_array) {
      problem.companions[own.components[0].array].parts = {{other.components[0].array, {}}};
      return;
    }
    for (std::size_t k = 0; k < own.components.size(); ++k) {
      problem.companions[own.components[k].array].parts.push_back(
          {other.components[k].array, other.components[k].trailing});
    }
  }

  KernelDraft& draft_;
  bool is_dual_;
  bool declares_;  // Checksums only need to know which arrays have a companion.
};

}  // namespace

Derived derive(const Kernel& kernel, Derivation derivation, std::span<const Role> roles) {
  Derived derived{kernel.reopen(), {}};
  Pairing pairing(derived.draft, derivation);
  for (const auto& field : kernel.signature().fields) pairing.add_field(field);
  for (std::size_t argument = 0; argument < roles.size(); ++argument) {
    if (roles[argument] == Role::constant) continue;
    const auto members = std::ranges::equal_range(
        kernel.signature().arrays, static_cast<int>(argument), {}, &ArrayParameter::argument);
    pairing.add_argument({members.begin(), members.end()}, roles[argument]);
  }

  autodiff::Problem& problem = pairing.problem;
  problem.fast_math = kernel.engine().options().fast_math;
  for (const auto& [marker, array] : derived.draft.gradient_stops) {
    problem.stops.push_back({marker, array});
  }
  ir::Kernel& ir = derived.draft.ir();
  switch (derivation) {
    case Derivation::forward:
      autodiff::forward_mode(ir, problem);
      ir.name += ".dual";
      break;
    case Derivation::reverse:
      derived.notes = autodiff::reverse_mode(ir, problem);
      ir.name += ".grad";
      // The gradient of a read that gave 0 goes nowhere, and the kernel itself has reported the
      // rest.
      ir.stray_reads = ir.stray_writes = std::min(ir.stray_writes, ir::Stray::ignored);
      break;
    case Derivation::run_with_checksums:
      derived.notes = autodiff::add_checksums(ir, problem, autodiff::Checksums::beside_effects);
      break;
    case Derivation::checksums:
      derived.notes = autodiff::add_checksums(ir, problem, autodiff::Checksums::alone);
      ir.name += ".validation";
      break;
  }
  return derived;
}

bool uses_seed(const Kernel& kernel) {
  return std::ranges::any_of(kernel.frontend().insts, [](const ir::Inst& inst) {
    return inst.op == ir::Op::random || (inst.op == ir::Op::arg && inst.imm == kSeedSlot);
  });
}

bool may_replay_random_numbers(const Kernel& kernel) {
  const auto has_gradient = [](const auto& field) {
    return field->adjoint && field->adjoint->is_placed();
  };
  const auto is_real = [](const ArrayParameter& array) { return is_float(array.element); };
  return (std::ranges::any_of(kernel.signature().fields, has_gradient) ||
          std::ranges::any_of(kernel.signature().arrays, is_real)) &&
         uses_seed(kernel);
}

bool reads_argument(const Kernel& kernel, int argument) {
  return std::ranges::any_of(kernel.frontend().insts, [&](const ir::Inst& inst) {
    const bool reads =
        inst.op == ir::Op::load || (inst.op == ir::Op::atomic && inst.combine != Combine::add);
    return reads && std::ranges::any_of(kernel.signature().arrays, [&](const ArrayParameter& each) {
             return each.argument == argument && each.array == inst.imm;
           });
  });
}

}  // namespace ly::driver
