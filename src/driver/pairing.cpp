#include "driver/pairing.h"

#include <algorithm>
#include <map>
#include <string>
#include <utility>

#include "autodiff/hazards.h"
#include "driver/field.h"
#include "ir/rewriter.h"
#include "ir/views.h"
#include "support/error.h"

namespace ly::driver {
namespace {

class Pairing {
 public:
  Pairing(KernelDraft& draft, CompanionKind kind, autodiff::Problem& problem)
      : draft_(draft), is_dual_(kind == CompanionKind::dual), problem_(problem) {}

  void add_field(const std::shared_ptr<const Field>& field, Role role, int layer) {
    const std::shared_ptr<Field> companion = role >= Role::shadowed ? field->shadow(layer)
                                             : is_dual_             ? field->dual
                                                                    : field->adjoint;
    const Access own = draft_.add_field(field, {});
    std::string name = array(own).name;
    if (!own.is_one_array && !own.element_shape.empty()) name.erase(name.rfind('.'));
    const Access other = draft_.add_field(companion, name + suffix());
    const auto same_range = [](const ir::Axis& a, const ir::Axis& b) {
      return a.first == b.first && a.extent == b.extent;
    };
    if (own.rank != other.rank ||
        !std::equal(array(own).axes.begin(), array(own).axes.begin() + own.rank,
                    array(other).axes.begin(), same_range)) {
      throw Error(ErrorKind::state, strf("{} must be placed with the shape and the offset of {}",
                                         companion->description(), field->description()));
    }
    const bool shares_cells =
        own.presence >= 0 && autodiff::top_level(draft_.ir(), array(own)) ==
                                 autodiff::top_level(draft_.ir(), array(other));
    for (std::size_t k = 0; k < own.components.size(); ++k) {
      const auto found = problem_.companions.find(own.components[k].array);
      if (found == problem_.companions.end()) continue;
      if (shares_cells) found->second.presence = own.presence;
      if (own.is_one_array && other.is_one_array) {
        found->second.parts = {{other.components[0].array, {}}};
      } else {
        found->second.parts.push_back({other.components[k].array, other.components[k].trailing});
      }
    }
  }

  void add_parameter(const ArrayParameter& own) {
    const ArrayType type{.members = {{{}, own.element, own.element_shape}}, .rank = own.rank};
    const Access other = draft_.add_array(own.name + suffix(), type)[0];
    problem_.companions[own.array].parts = {{other.components[0].array, {}}};
  }

 private:
  const char* suffix() const { return is_dual_ ? ".dual" : ".grad"; }

  const ir::Array& array(const Access& access) const {
    return draft_.ir().arrays[static_cast<std::size_t>(access.components[0].array)];
  }

  KernelDraft& draft_;
  bool is_dual_;
  autodiff::Problem& problem_;
};

class CellRewriter : public ir::Rewriter {
 public:
  CellRewriter(const ir::Kernel& kernel, std::map<std::int64_t, Access::Component> arguments,
               std::map<std::int64_t, int> results)
      : Rewriter(kernel), arguments_(std::move(arguments)), results_(std::move(results)) {}

 private:
  ir::Values rewrite_body(const ir::Block& block) override {
    for (ir::Value v{1}; &block == &old.body && v.id < old.insts.size(); ++v.id) {
      const auto cell = arguments_.find(old[v].imm);
      if (old[v].op != ir::Op::arg || cell == arguments_.end()) continue;
      ir::Values indices;
      for (const std::int64_t index : cell->second.trailing) indices.push_back(b.i32(index));
      bind(v, b.cast(old.type(v).scalar, b.load(cell->second.array, std::move(indices))));
    }
    return Rewriter::rewrite_body(block);
  }

  void rewrite(ir::Value v) override {
    copy(v);
    if (old[v].op != ir::Op::store || !results_.contains(old[v].imm)) return;
    b.store(results_.at(old[v].imm), {}, map(ir::ElementAccess{old[v]}.value()));
  }

  std::map<std::int64_t, Access::Component> arguments_;  // By slot.
  std::map<std::int64_t, int> results_;                  // By array.
};

}  // namespace

void declare_companions(KernelDraft& draft, const Roles& roles, CompanionKind kind,
                        autodiff::Problem& problem) {
  const Signature own = draft.signature();
  Pairing pairing(draft, kind, problem);
  auto role = roles.of.begin();
  for (const auto& field : own.fields) {
    if (has_companion(*role)) pairing.add_field(field, *role, roles.layer);
    ++role;
  }
  for (const ArrayParameter& parameter : own.arrays) {
    if (has_companion(*role++)) pairing.add_parameter(parameter);
  }
}

autodiff::Trace declare_trace(KernelDraft& draft, const autodiff::TraceLayout& layout) {
  autodiff::Trace trace{layout, {}};
  const auto declare = [&](Scalar element, layout::Shape shape, std::size_t rank) {
    const ArrayType type{{{{}, element, std::move(shape)}}, static_cast<int>(rank)};
    return draft.add_array("trace", type)[0].components[0].array;
  };
  for (const autodiff::TraceLayout::Block& block : layout.blocks) {
    trace.blocks.push_back(declare(block.element, {}, 1 + block.lengths.size()));
  }
  if (layout.row_words != 0) trace.table = declare(Scalar::i32, {layout.row_words}, 1);
  return trace;
}

void pass_through_cells(KernelDraft& draft, const std::vector<CellArgument>& arguments,
                        bool keeps_results, int first_result) {
  std::map<std::int64_t, Access::Component> by_slot;
  for (const CellArgument& cell : arguments) {
    const Access access = draft.add_array("argument", {{{{}, cell.element, cell.shape}}})[0];
    for (int slot = cell.slot; const auto& scalar : access.components) by_slot[slot++] = scalar;
  }
  std::map<std::int64_t, int> results;
  for (int array = first_result; const Scalar type : std::vector(draft.ir().results)) {
    if (keeps_results && is_float(type)) {
      results[array] = draft.add_array("result", {{{{}, type, {}}}})[0].components[0].array;
    }
    ++array;
  }
  draft.ir() = CellRewriter(draft.ir(), std::move(by_slot), std::move(results)).run();
}

}  // namespace ly::driver
