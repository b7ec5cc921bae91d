#pragma once

#include <nanobind/nanobind.h>

namespace ly::bindings {

/// Follows the `Emitter`, whose kernels it rewrites.
void bind_distribution(nanobind::module_& module);

}  // namespace ly::bindings
