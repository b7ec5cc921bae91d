// Waiting for the compiler's threads, and keeping translations on disk.

#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include "bindings/bindings.h"
#include "bindings/python_caller.h"
#include "driver/compile_job.h"
#include "driver/encoding.h"
#include "driver/engine.h"
#include "driver/field_tree.h"
#include "driver/kernel_draft.h"
#include "driver/program.h"

namespace nb = nanobind;

namespace ly::bindings {
namespace {

using driver::KernelDraft;
using driver::Lines;
using driver::Program;
using Stops = std::vector<std::pair<std::uint32_t, int>>;

std::string_view view_of(const nb::bytes& bytes) { return {bytes.c_str(), bytes.size()}; }
nb::bytes bytes_of(std::string_view text) { return nb::bytes(text.data(), text.size()); }

void bind_tiers(nb::module_& module) {
  using driver::Tier;
  Py_AtExit(driver::CompileJob::stop_all);
  nb::enum_<Tier>(module, "CpuTier")
      .value("auto", Tier::automatic)
      .value("compiled", Tier::compiled)
      .value("interpreted", Tier::interpreted)
      .value("taken_over", Tier::taken_over);
  module.def("set_tier", [](driver::Options& options, Tier tier) { options.tier = tier; });
  module.def("request_machine_code",
             [](const Program& program) { program.engine()->tiers().request_all(); });
  module.def("wait_for_next_part", [](const Program& program) {
    PythonCaller<CopyCaller> caller;
    return std::shared_ptr(program.engine())->tiers().wait_for_next(caller);
  });
  module.def("tier_counts", [](const Program& program) {
    const auto& counts = program.engine()->tiers().counts;
    return std::tuple(counts.interpreted_tasks.load(), counts.compiled_parts.load(),
                      counts.compiled_loops.load());
  });
}

/// The IR, the lines that it names by number, and the draft's `gradient_stops`.
std::tuple<nb::bytes, std::vector<Lines::Line>, Stops> save(KernelDraft& draft) {
  Lines lines;
  const std::string bytes = driver::encode(draft.ir(), lines);
  Stops stops;
  for (const auto& [marker, array] : draft.gradient_stops) stops.emplace_back(marker.id, array);
  return {bytes_of(bytes), {lines.all().begin() + 1, lines.all().end()}, stops};
}

/// Gives a draft the saved IR, if it has declared the very same arrays, levels and slots.
bool restore(KernelDraft& draft, const nb::bytes& bytes, const std::vector<Lines::Line>& places,
             const Stops& stops) {
  Lines lines;
  for (const Lines::Line& line : places) lines.number_of(line);
  if (lines.all().size() != places.size() + 1) return false;
  std::optional<ir::Kernel> saved = driver::decode_kernel(view_of(bytes), lines);
  ir::Kernel& declared = draft.ir();
  if (!saved || saved->slot_count != declared.slot_count || saved->arrays != declared.arrays ||
      saved->levels != declared.levels) {
    return false;
  }
  declared = *std::move(saved);
  for (const auto& [marker, array] : stops) {
    draft.gradient_stops.emplace_back(ir::Value{marker}, array);
  }
  return true;
}

void bind_stored_translations(nb::module_& module) {
  module.def("has_disk_cache",
             [](const Program& program) { return program.options().cache.is_on(); });
  module.def("load_entry",
             [](const Program& program, const std::string& key) -> std::optional<nb::bytes> {
               const std::optional<std::string> found = program.options().cache.load(key);
               return found ? std::optional(bytes_of(*found)) : std::nullopt;
             });
  module.def("store_entry",
             [](const Program& program, const std::string& key, const nb::bytes& value) {
               program.options().cache.store(key, view_of(value));
             });
  module.def("digest", [](const nb::bytes& bytes) { return driver::digest_of(view_of(bytes)); });
  module.def("save_draft", save);
  module.def("restore_draft", restore);
  module.def("declare_members",
             [](KernelDraft& draft, const driver::FieldTree& tree, layout::NodeId node,
                std::size_t count) { draft.add_members(tree, node, count); });
  module.def("first_component", [](const driver::Field& field) { return field.first_component(); });
}

}  // namespace

void bind_compilation(nb::module_& module) {
  bind_tiers(module);
  bind_stored_translations(module);
}

}  // namespace ly::bindings
