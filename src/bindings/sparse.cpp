// What sparse and quantised fields add to trees, drafts and the emitter.

#include <nanobind/stl/shared_ptr.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <algorithm>

#include "bindings/bindings.h"
#include "bindings/call_recorder.h"
#include "bindings/expr.h"
#include "bindings/python_caller.h"
#include "driver/built_in_kernels.h"
#include "driver/field_tree.h"
#include "driver/kernel_draft.h"
#include "driver/program.h"
#include "driver/stored_bits.h"
#include "frontend/lists.h"
#include "layout/bit_packing.h"

namespace nb = nanobind;

namespace ly::bindings {
namespace {

using driver::FieldTree;
using driver::KernelDraft;
using layout::NodeId;

/// Where a component lies in its word: the word's node, the shift of its digits, that of its
/// exponent, and how many numbers share that exponent.
nb::tuple packing_of(const driver::Field& field, std::size_t component) {
  const driver::Field::Component& own = field.components()[component];
  const layout::Tree& nodes = own.tree->nodes();
  const NodeId word = nodes[own.node].parent;
  const auto sharers = std::ranges::count_if(nodes[word].children, [&](NodeId other) {
    const BitField& bits = nodes[other].bits;
    return bits.shares_exponent && bits.exponent_shift == own.bits.exponent_shift;
  });
  return nb::make_tuple(word, own.bits.shift, own.bits.exponent_shift, sharers);
}

void bind_bit_fields(nb::module_& module) {
  using Kind = BitField::Kind;
  nb::enum_<Kind>(module, "BitFieldKind")
      .value("integer", Kind::integer)
      .value("fixed", Kind::fixed)
      .value("real", Kind::real);
  module.def("word_type", layout::word_type);
  module.def("quantise", [](driver::Field& field, std::size_t component, Kind kind, bool is_signed,
                            int bits, int exponent_bits, double scale) {
    field.quantise(component, {.kind = kind,
                               .is_signed = is_signed,
                               .bits = bits,
                               .scale = scale,
                               .exponent_bits = exponent_bits});
  });
  module.def("pack_fields", driver::Field::pack);
  module.def("add_stored_bits", driver::add_stored_bits);
  module.def("packing_of", packing_of);
}

nb::object append(Session& s, KernelDraft& draft, const FieldTree& tree, NodeId node,
                  const std::shared_ptr<const frontend::Container>& lengths, nb::handle key,
                  nb::handle values) {
  std::vector<frontend::Tensor> scalars;
  for (const frontend::Tensor& value : s.values(values)) {
    for (const ir::Value entry : value.entries) {
      scalars.push_back(frontend::Tensor::scalar(value.type, entry));
    }
  }
  return nb::cast(s.wrap(frontend::append(s.emitter, lengths, s.subscripts(key),
                                          draft.add_members(tree, node, scalars.size()), scalars)));
}

}  // namespace

void bind_sparse(nb::module_& module) {
  bind_bit_fields(module);
  module.def("append", append, nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg(),
             nb::arg().none(), nb::arg());
  module.def("deactivate_all", [](driver::Program& program, FieldTree& tree, NodeId node) {
    if (CallRecorder::deactivate(tree, node)) return;
    PythonCaller<CopyCaller> caller;
    driver::deactivate_all(program, tree, node, caller);
  });
  module.def("axes_of", [](const FieldTree& tree, NodeId node) {
    std::vector<int> numbers;
    for (const layout::Split& split : tree.nodes().extents(node)) numbers.push_back(split.axis);
    return numbers;
  });
  module.def("pool_usage", [](driver::Program& program, FieldTree& tree) {
    nb::list pools;
    for (const auto& [name, bytes, active, held, capacity] : driver::pool_usage(program, tree)) {
      pools.append(nb::make_tuple(name, bytes, active, held, capacity));
    }
    return pools;
  });
}

}  // namespace ly::bindings
