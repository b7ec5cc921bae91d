// The disk cache, for `ti.init` and `liangyi cache`.

#include <nanobind/stl/pair.h>

#include "bindings/bindings.h"
#include "driver/options.h"

namespace nb = nanobind;
using namespace nb::literals;

namespace ly::bindings {

void bind_disk_cache(nb::module_& module) {
  using runtime::DiskCache;
  const auto as_pair = [](DiskCache::Usage usage) { return std::pair(usage.entries, usage.bytes); };

  // Paths are bytes, since they need not be UTF-8.
  nb::class_<DiskCache>(module, "DiskCache")
      .def(
          "__init__",
          [](DiskCache* self, const nb::bytes& parent, std::int64_t max_bytes, double trim_fraction,
             bool renew_on_use) {
            new (self) DiskCache(parent.c_str(), {max_bytes, trim_fraction, renew_on_use});
          },
          "parent"_a, "max_bytes"_a, "trim_fraction"_a, "renew_on_use"_a)
      .def_prop_ro("folder",
                   [](const DiskCache& cache) { return nb::bytes(cache.folder().c_str()); })
      .def("usage", [=](const DiskCache& cache) { return as_pair(cache.usage()); })
      .def("clean", [=](const DiskCache& cache) { return as_pair(cache.trim_to(0)); });

  module.def("use_disk_cache", [](driver::Options& options, const DiskCache& cache) {
    options.cache = driver::CodeCache(cache);
  });
}

}  // namespace ly::bindings
