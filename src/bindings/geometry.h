#pragma once

#include <nanobind/nanobind.h>

namespace ly::bindings {

void bind_geometry(nanobind::module_& module);

}  // namespace ly::bindings
