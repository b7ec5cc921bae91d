#include "frontend/decompositions.h"

#include <utility>

#include "bindings/bindings.h"
#include "bindings/expr.h"
#include "frontend/elimination.h"

namespace nb = nanobind;

namespace ly::bindings {

void bind_decompositions(nb::module_& module) {
  const auto any = nb::arg().none();
  for (const auto& [name, decompose] : {std::pair{"svd", &frontend::svd},
                                        {"polar_decompose", &frontend::polar_decompose},
                                        {"eig", &frontend::eig},
                                        {"sym_eig", &frontend::sym_eig}}) {
    const auto call = [decompose = decompose](Session& s, nb::handle a, Scalar type) {
      return nb::tuple(s.wrap(decompose(s.emitter, s.value(a), type)));
    };
    module.def(name, call, nb::arg(), any, nb::arg());
  }
  for (const auto& [name, solve] :
       {std::pair{"solve", &frontend::solve}, {"cholesky_solve", &frontend::cholesky_solve}}) {
    const auto call = [solve = solve](Session& s, nb::handle a, nb::handle b, Scalar type) {
      const frontend::Tensor matrix = s.value(a);
      return s.wrap(solve(s.emitter, matrix, s.value(b), type));
    };
    module.def(name, call, nb::arg(), any, any, nb::arg());
  }
  const auto cholesky = [](Session& s, nb::handle a, Scalar type) {
    return s.wrap(frontend::cholesky(s.emitter, s.value(a), type));
  };
  module.def("cholesky", cholesky, nb::arg(), any, nb::arg());
}

}  // namespace ly::bindings
