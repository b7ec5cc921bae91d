// What `liangyi.distributed` tells the compiler of a kernel, the plan that it gets back, and the
// launches of that plan's steps.

#include "bindings/distribution.h"

#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <utility>

#include "bindings/call_recorder.h"
#include "bindings/conducted_call.h"
#include "bindings/expr.h"
#include "distribute/distribute.h"
#include "driver/derivative.h"
#include "driver/kernel.h"

namespace nb = nanobind;

namespace ly::bindings {
namespace {

using namespace distribute;
using frontend::Container;
using Kind = Distribution::OwnLoop::Kind;

/// Each of `axes` has the members of a `Subdomain::Axis`.
std::vector<Subdomain::Axis> axes_of(const nb::list& axes) {
  std::vector<Subdomain::Axis> all;
  for (const nb::handle axis : axes) {
    const auto number = [&](int k) { return nb::cast<std::int64_t>(axis[k]); };
    all.push_back({number(0), number(1), number(2), number(3), nb::cast<bool>(axis[4]), number(5),
                   number(6)});
  }
  return all;
}

void add_field(Distribution& distribution, Container& container, int number, int particles,
               const nb::list& axes, int rank, bool is_checked, bool has_corners) {
  const Subdomain subdomain{axes_of(axes), rank, is_checked, has_corners};
  container.subdomain = std::make_shared<const Subdomain>(subdomain);
  for (const frontend::Access::Component& component : container.access.components) {
    distribution.fields.try_emplace(
        component.array, Distribution::Field{container.name, subdomain, number, particles});
  }
}

void add_loop(Distribution& distribution, Kind kind, const std::vector<Subdomain::Axis>& axes,
              const nb::list& indices) {
  if (std::ranges::none_of(axes, &Subdomain::Axis::is_cut)) return;
  for (std::size_t k = 0; const nb::handle index : indices) {
    const ir::Value value = std::get<frontend::Tensor>(as_expr(index)->content)[0];
    distribution.own_loops[value] = {kind, axes[k++]};
  }
}

// The plan, as tuples in the order of the members of its records.

template <class Items, class Convert>
nb::tuple tuple_of(const Items& items, const Convert& convert) {
  nb::list all;
  for (const auto& item : items) all.append(convert(item));
  return nb::tuple(all);
}

template <class Items>
nb::tuple tuple_of(const Items& items) {
  return tuple_of(items, [](const auto& item) { return item; });
}

nb::tuple describe(const Step& step) {
  const auto range = [](Range r) { return nb::make_tuple(r.least, r.most); };
  const auto reach = [&](const Reach& r) {
    return nb::make_tuple(r.field, tuple_of(r.cells, range), tuple_of(r.offsets, range),
                          std::string(name_of(r.combine)));
  };
  const auto total = [](const Total& t) {
    return nb::make_tuple(std::string(name_of(t.combine)), t.identity, t.workspace, t.position,
                          t.marks, t.mark_position);
  };
  return nb::make_tuple(tuple_of(step.totals, total), tuple_of(step.reads, reach),
                        tuple_of(step.scatters, reach), tuple_of(step.writes, reach),
                        tuple_of(step.uses), tuple_of(step.placed), step.overlaps, step.rims);
}

/// Names array arguments by the order of their `add_array`, in place of their slots and arrays.
nb::tuple describe(const Plan& plan, const driver::Signature& signature) {
  const auto extent = [&](const ir::Quantity& quantity) -> nb::object {
    for (const driver::ArrayParameter& array : signature.arrays) {
      const int axis = quantity.slot - array.extent_slot(0);
      if (0 <= axis && axis < array.rank) return nb::make_tuple(array.argument, axis);
    }
    return nb::int_(quantity.value);
  };
  const auto workspace = [&](const Workspace& w) {
    return nb::make_tuple(w.name, w.element, tuple_of(w.extents, extent));
  };
  const auto pair = [](const auto& entry) { return nb::make_tuple(entry.first, entry.second); };
  const auto widths = [](const auto& entry) {
    return nb::make_tuple(entry.first,
                          tuple_of(entry.second, [](const auto& axis) { return tuple_of(axis); }));
  };
  const Agreement& agreement = plan.agreement;
  nb::list shapes;
  nb::list contents;
  nb::list given_totals;
  for (const driver::ArrayParameter& array : signature.arrays) {
    const auto slot = agreement.slots.lower_bound(array.extent_slot(0));
    if (slot != agreement.slots.end() && *slot < array.extent_slot(array.rank)) {
      shapes.append(array.argument);
    }
    if (agreement.arrays.contains(array.array)) contents.append(array.argument);
    if (plan.given_totals.contains(array.array)) given_totals.append(array.argument);
  }
  return nb::make_tuple(tuple_of(plan.steps, [](const Step& step) { return describe(step); }),
                        plan.first_slot, tuple_of(plan.particles),
                        tuple_of(plan.workspaces, workspace), tuple_of(plan.slot_tables, pair),
                        nb::make_tuple(tuple_of(agreement.slots), tuple_of(agreement.placing_slots),
                                       shapes, contents, tuple_of(agreement.placing_arrays),
                                       agreement.has_seed, tuple_of(agreement.lines, pair)),
                        tuple_of(plan.widths, widths), tuple_of(plan.given_totals), given_totals,
                        plan.leaves_parts);
}

nb::tuple distribute_kernel(const Distribution& distribution, Session& s,
                            driver::KernelDraft& draft) {
  ir::Values markers;
  for (const auto& stop : draft.gradient_stops) markers.push_back(stop.first);
  const Parameters parameters{
      [&](int count) { return draft.add_scalars(count); },
      [&](const std::string& name, Scalar element, int rank) {
        return draft.add_array(name, {{{{}, element, {}}}, rank})[0].components[0].array;
      }};
  const Plan plan = ly::distribute::distribute(s.emitter, distribution, parameters, markers);
  for (std::size_t k = 0; k < markers.size(); ++k) draft.gradient_stops[k].first = markers[k];
  std::erase_if(draft.gradient_stops, [](const auto& stop) { return !stop.first; });
  return describe(plan, draft.signature());
}

/// Gives the scalars of the kernel's result.
nb::list launch(ConductedCall& whole, int first_slot, const nb::tuple& scalars,
                const nb::list& workspaces) {
  RecordedCall call = whole.call;
  for (const nb::handle scalar : scalars) {
    call.add_scalar(first_slot++, bits_of_integer(Scalar::i32, nb::cast<std::int64_t>(scalar)));
  }
  for (const nb::handle array : workspaces) call.arrays.push_back(nb::borrow(array));
  call.set_seed(whole.seed);
  nb::list results;
  if (whole.is_reverse) {
    call.run_reverse_mode();
    return results;
  }
  std::vector<PyObject*> captured;
  for (const nb::object& value : whole.captured) captured.push_back(value.ptr());
  const std::vector<Bits> bits = CallRecorder::run(call, captured);
  whole.result_cells = call.result_cells;
  for (std::size_t k = 0; const Scalar type : whole.kernel->info().results) {
    results.append(scalar_to_python(bits[k++], type));
  }
  return results;
}

/// Eight bytes for each slot, which are zeros for one that holds no scalar.
nb::bytes scalars_in(const ConductedCall& whole, const std::vector<int>& slots) {
  std::vector<Bits> values(slots.size());
  for (const auto& [slot, bits] : whole.call.scalars()) {
    const auto found = std::ranges::find(slots, slot);
    if (found != slots.end()) values[std::size_t(found - slots.begin())] = bits;
  }
  return nb::bytes(values.data(), values.size() * sizeof(Bits));
}

nb::bytes all_scalars(const ConductedCall& whole) {
  std::vector<Bits> values;
  for (const auto& [slot, bits] : whole.call.scalars()) values.push_back(bits);
  return nb::bytes(values.data(), values.size() * sizeof(Bits));
}

}  // namespace

void bind_distribution(nb::module_& module) {
  nb::class_<Distribution>(module, "Distribution")
      .def(nb::init<>())
      .def_rw("asks_ownership", &Distribution::asks_ownership)
      .def("add_field", add_field)
      .def("add_particles",
           [](Distribution& self, int particles, const frontend::Access& ids) {
             self.particle_ids[particles] = ids.components[0].array;
           })
      .def("add_loop_over_field",
           [](Distribution& self, const Container& field, const nb::list& indices) {
             if (field.subdomain) add_loop(self, Kind::over_field, field.subdomain->axes, indices);
           })
      .def("add_loop_over_cells",
           [](Distribution& self, const nb::list& axes, const nb::list& indices) {
             add_loop(self, Kind::over_cells, axes_of(axes), indices);
           })
      .def("distribute", distribute_kernel);

  nb::class_<ConductedCall>(module, "ConductedCall")
      .def_ro("is_reverse", &ConductedCall::is_reverse)
      .def_rw("seed", &ConductedCall::seed)
      .def_ro("shapes", &ConductedCall::shapes)
      .def_prop_ro("arrays", [](const ConductedCall& self) { return self.call.arrays; })
      .def_prop_ro("draws",
                   [](const ConductedCall& self) { return driver::uses_seed(*self.kernel); })
      .def_prop_ro("result_cells",
                   [](const ConductedCall& self) {
                     return self.result_cells ? self.result_cells : nb::none();
                   })
      .def("replace_unusual_values",
           [](ConductedCall& self, nb::handle replacement) {
             for (auto& value : self.call.unusual_values) value.given = replacement(value.given);
           })
      .def("scalars_in", scalars_in)
      .def("all_scalars", all_scalars)
      .def("launch", launch);
}

}  // namespace ly::bindings
