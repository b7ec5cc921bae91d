#include "export/export.h"

#include <nanobind/stl/string.h>

#include "bindings/bindings.h"

namespace nb = nanobind;

namespace ly::bindings {
namespace {

using namespace exporting;
using namespace nb::literals;

/// From `(name, documentation, draft, parameters, results)`.
Entry entry_of(nb::handle description) {
  Entry entry{nb::cast<std::string>(description[0]), nb::cast<std::string>(description[1]),
              nb::cast<driver::KernelDraft*>(description[2])};
  for (const nb::handle each : description[3]) {
    Parameter parameter{nb::cast<std::string>(each[0]), nb::cast<Scalar>(each[1]),
                        nb::cast<int>(each[2]), nb::cast<int>(each[3])};
    for (const nb::handle extent : each[4]) {
      parameter.extents.push_back(
          {nb::cast<std::int64_t>(extent[0]), nb::cast<std::string>(extent[1])});
    }
    entry.parameters.push_back(std::move(parameter));
  }
  int slot = 0;
  for (const nb::handle each : description[4]) {
    entry.results.push_back({"result", nb::cast<Scalar>(each[0]), nb::cast<int>(each[1]), slot});
    slot += std::max(entry.results.back().entries, 1);
  }
  return entry;
}

nb::dict files_of(const nb::list& descriptions, std::string name, bool as_source, std::string cpu,
                  std::string system, bool one_thread, bool fast_math) {
  std::vector<Entry> entries;
  for (const nb::handle description : descriptions) entries.push_back(entry_of(description));
  const Options options{std::move(name),   as_source,  std::move(cpu),
                        std::move(system), one_thread, fast_math};
  nb::dict files;
  for (const auto& [file, content] : export_kernels(entries, options)) {
    files[file.c_str()] = nb::bytes(content.data(), content.size());
  }
  return files;
}

}  // namespace

void bind_export(nb::module_& module) {
  module.def("export_kernels", files_of, "entries"_a, "name"_a, "as_source"_a, "cpu"_a, "system"_a,
             "one_thread"_a, "fast_math"_a);
}

}  // namespace ly::bindings
