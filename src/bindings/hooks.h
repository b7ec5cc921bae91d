#pragma once

#include <nanobind/nanobind.h>

namespace ly::bindings {

/// A function or a class that the Python package has handed over with `@native_hook`. Native code
/// imports nothing from the package, which is built on it.
nanobind::handle hook(const char* name);

}  // namespace ly::bindings
