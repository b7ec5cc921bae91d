#include "driver/program.h"
#include "support/os/fork.h"

#include <nanobind/stl/pair.h>
#include <nanobind/stl/shared_ptr.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include "bindings/bindings.h"
#include "bindings/last_arrays.h"
#include "bindings/numpy_abi.h"
#include "driver/engine.h"
#include "driver/field_tree.h"
#include "driver/kernel_draft.h"
#include "runtime/launch_queue.h"
#include "support/os/cpu_limits.h"

namespace nb = nanobind;

namespace ly::bindings {
namespace {

using driver::Field;
using driver::FieldTree;
using driver::KernelDraft;
using driver::Options;
using driver::Program;
using layout::NodeId;
using layout::Shape;

void bind_options(nb::module_& module) {
  nb::class_<Options>(module, "ProgramOptions")
      .def(nb::init<>())
      .def_rw("backend", &Options::backend)
      .def_rw("block_size", &Options::block_size)
      .def_rw("stack_bytes", &Options::stack_bytes)
      .def_rw("fails_at_once", &Options::fails_at_once)
      .def_rw("pool_bytes", &Options::pool_bytes)
      .def_rw("pool_fraction", &Options::pool_fraction)
      .def_rw("max_threads", &Options::max_threads)
      .def_rw("cache_bytes", &Options::cache_bytes)
      .def("limit_instruction_set",
           [](Options& options, const std::string& name) {
             const ForkDelay delay;
             codegen::Cpu::host_with(name);  // Refuses now, and not at the first launch.
             options.instruction_set = name;
           })
      .def_rw("always_share", &Options::always_share)
      .def_rw("deterministic", &Options::deterministic)
      .def_rw("random_seed", &Options::random_seed)
      .def_rw("fast_math", &Options::fast_math)
      .def_rw("lanes", &Options::lanes)
      .def_rw("schedule_seed", &Options::schedule_seed)
      .def_rw("verify", &Options::verify)
      .def_rw("show_stages", &Options::show_stages);
  module.def("instruction_sets", [] {
    const ForkDelay delay;
    return codegen::host_instruction_sets();
  });
}

void bind_tree(nb::module_& module) {
  using layout::NodeKind;
  nb::enum_<NodeKind>(module, "NodeKind")
      .value("root", NodeKind::root)
      .value("dense", NodeKind::dense)
      .value("pointer", NodeKind::pointer)
      .value("bitmasked", NodeKind::bitmasked)
      .value("dynamic", NodeKind::dynamic)
      .value("packed", NodeKind::packed)
      .value("place", NodeKind::place);
  nb::class_<FieldTree>(module, "FieldTree")
      .def_prop_ro("serial", &FieldTree::serial)
      .def_prop_ro("is_empty", &FieldTree::is_empty)
      .def("dense", &FieldTree::dense)
      .def("branch", &FieldTree::branch)
      .def("kind", [](const FieldTree& tree, NodeId id) { return tree.nodes()[id].kind; })
      .def("place", &FieldTree::place)
      .def("place_companions",
           [](FieldTree& tree, NodeId top, bool dual) {
             tree.place_companions(top, dual ? &Field::dual : &Field::adjoint);
           })
      .def("allocate", &FieldTree::allocate)
      .def("parent", [](const FieldTree& tree, NodeId id) { return tree.nodes()[id].parent; })
      .def("shape", [](const FieldTree& tree, NodeId id) { return tree.nodes().shape(id); });
}

void bind_draft(nb::module_& module) {
  const nb::class_<driver::Access> access(module, "Access");
  using Member = std::tuple<std::string, Scalar, Shape>;
  nb::class_<KernelDraft>(module, "KernelDraft")
      .def(nb::init<std::string>())
      .def("add_node", &KernelDraft::add_node)
      .def("add_activity", &KernelDraft::add_activity)
      .def("forbid_activation", &KernelDraft::forbid_activation)
      .def("add_scalars", &KernelDraft::add_scalars)
      .def("add_array",
           [](KernelDraft& draft, const std::string& name, const std::vector<Member>& members,
              int rank, Scalar extents, std::int64_t item_bytes) {
             driver::ArrayType type{{}, rank, extents, item_bytes};
             for (const auto& [member, element, shape] : members) {
               type.members.push_back({member, element, shape});
             }
             return draft.add_array(name, type);
           })
      .def("add_field", [](KernelDraft& draft, const Field& field, const std::string& name) {
        return draft.add_field(field.shared_from_this(), name);
      });
}

}  // namespace

void bind_program(nb::module_& module) {
  numpy::load_types();
  module.def("usable_cpus", usable_cpus);
  module.def("has_deferred_launches", runtime::has_deferred_launches);
  bind_options(module);
  bind_tree(module);
  bind_draft(module);
  nb::class_<Program>(module, "Program")
      .def(nb::new_([](const Options& options) { return std::make_shared<Program>(options); }))
      .def_prop_ro("threads", &Program::threads)
      .def_prop_ro("is_closed", &Program::is_closed)
      .def_prop_ro("executable_count",
                   [](const Program& program) { return program.engine()->executable_count(); })
      .def_prop_rw(
          "random_state", [](const Program& program) { return program.engine()->random_state(); },
          [](Program& program, std::pair<std::uint64_t, std::uint64_t> state) {
            program.engine()->set_random_state(state);
          })
      .def("count_fusing_blocks",
           [](Program& program, int change) {
             return program.engine()->count_fusing_blocks(change);
           })
      .def_prop_ro("fusion_counts",
                   [](const Program& program) {
                     const runtime::Executor& executor = program.engine()->executor();
                     return std::pair(executor.deferred_launches.load(),
                                      executor.banded_tasks.load());
                   })
      .def("start_deferred_launches",
           [](Program& program) { std::shared_ptr(program.engine())->start_deferred_launches(); })
      .def("new_field", &Program::new_field)
      .def("root", &Program::root)
      .def("place_dense", &Program::place_dense)
      .def("new_tree", &Program::new_tree)
      .def("materialize", &Program::materialize)
      .def("allocated_trees", &Program::allocated_trees)
      .def("destroy", &Program::destroy)
      .def("close", [](Program& program) {
        LastArrays::forget_all();
        program.close();
      });
}

}  // namespace ly::bindings
