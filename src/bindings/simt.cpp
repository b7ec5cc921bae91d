// What `ti.simt` and `ti.block_local` ask of the front end.

#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "bindings/bindings.h"
#include "bindings/expr.h"
#include "frontend/simt.h"

namespace nb = nanobind;

namespace ly::bindings {

void bind_simt(nb::module_& module) {
  module.def("thread_operation",
             [](Session& s, std::string_view name, nb::handle operands, std::string_view combine,
                int number) -> nb::object {
               const auto result =
                   frontend::thread_operation(s.emitter, name, s.values(operands), combine, number);
               return result ? nb::cast(s.wrap(*result)) : nb::none();
             });
  module.def("shared_array", [](Session& s, Scalar element, const std::vector<std::int64_t>& shape,
                                const std::vector<std::int64_t>& element_shape) {
    return frontend::shared_array(s.emitter, element, shape, element_shape);
  });
  module.def("mark_block_local", [](Session& s, const frontend::Container& container) {
    frontend::mark_block_local(s.emitter, container.access);
  });
  module.def("assume_in_range", [](Session& s, const Expr& value, nb::handle base, int low,
                                   int high) {
    return s.wrap(frontend::assume_in_range(s.emitter, s.value(value), s.value(base), low, high));
  });
}

}  // namespace ly::bindings
