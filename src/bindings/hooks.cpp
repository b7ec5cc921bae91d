#include "bindings/hooks.h"

#include "bindings/bindings.h"
#include "support/error.h"

namespace nb = nanobind;

namespace ly::bindings {
namespace {

/// Never freed, since a daemon thread may call a hook while the interpreter ends.
PyObject* hooks = nullptr;

}  // namespace

nb::handle hook(const char* name) {
  PyObject* found = PyDict_GetItemString(hooks, name);
  LY_ASSERT(found != nullptr);
  return found;
}

void bind_hooks(nb::module_& module) {
  hooks = nb::dict().release().ptr();
  module.def("set_hook", [](const nb::str& name, const nb::object& function) {
    nb::handle{hooks}[name] = function;
  });
}

}  // namespace ly::bindings
