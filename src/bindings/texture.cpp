// `_core.KernelTexture`: what a kernel does with a texture.

#include "frontend/texture.h"

#include <nanobind/stl/shared_ptr.h>

#include "bindings/bindings.h"
#include "bindings/expr.h"

namespace nb = nanobind;

namespace ly::bindings {

void bind_texture(nb::module_& module) {
  using namespace frontend;
  nb::enum_<Encoding>(module, "Encoding")
      .value("plain", Encoding::plain)
      .value("normalized", Encoding::normalized)
      .value("srgb", Encoding::srgb);
  nb::enum_<Filter>(module, "Filter")
      .value("linear", Filter::linear)
      .value("nearest", Filter::nearest);
  nb::enum_<Wrap>(module, "Wrap")
      .value("repeat", Wrap::repeat)
      .value("clamp", Wrap::clamp)
      .value("mirror", Wrap::mirror);

  const auto any = nb::arg().none();
  const auto load = [](const Texture& self, Session& s, nb::handle index, nb::handle level) {
    const Tensor position = s.value(index);
    return s.wrap(load_texel(s.emitter, self, position, s.value(level)));
  };
  const auto store = [](const Texture& self, Session& s, nb::handle index, nb::handle colour) {
    const Tensor position = s.value(index);
    store_texel(s.emitter, self, position, s.value(colour));
  };
  const auto filter = [](const Texture& self, Session& s, nb::handle coordinates) {
    return s.wrap(sample(s.emitter, self, s.value(coordinates)));
  };
  nb::class_<Texture>(module, "KernelTexture")
      .def(nb::init<std::shared_ptr<const Container>, Encoding, Filter, Wrap>())
      .def("load", load, nb::arg(), any, any)
      .def("store", store, nb::arg(), any, any)
      .def("sample", filter, nb::arg(), any);
}

}  // namespace ly::bindings
