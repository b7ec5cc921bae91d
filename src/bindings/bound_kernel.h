#pragma once

#include <nanobind/nanobind.h>

namespace ly::bindings {

/// `instance.kernel`: a bound method in all but its `grad`, which is bound too.
nanobind::object bound_kernel(nanobind::handle kernel, nanobind::handle instance);

}  // namespace ly::bindings
