#pragma once

#include <nanobind/nanobind.h>

namespace ly::bindings {

void bind_debugging(nanobind::module_& module);

}  // namespace ly::bindings
