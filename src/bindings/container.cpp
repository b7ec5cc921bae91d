// `x[i]` from Python, which compiles nothing.

#include "bindings/container.h"

#include <nanobind/stl/shared_ptr.h>

#include <algorithm>
#include <array>
#include <vector>

#include "bindings/bindings.h"
#include "bindings/call_recorder.h"
#include "bindings/element_watch.h"
#include "bindings/kernel_scope.h"
#include "bindings/last_arrays.h"
#include "bindings/python_errors.h"
#include "bindings/value_argument.h"
#include "driver/built_in_kernels.h"
#include "driver/field_claim.h"
#include "support/error.h"

namespace nb = nanobind;

namespace ly::bindings {
namespace {

PyTypeObject* container_type = nullptr;

/// One element of a container. It goes through the field each time, so it sees when that is freed.
class Element {
 public:
  Element(nb::handle owner, PyObject* key) : owner_(nb::borrow(owner)) {
    const auto& container = nb::cast<const Container&>(owner);
    field_ = container.storage;
    LY_ASSERT(field_ != nullptr);
    if (in_kernel_scope) {
      throw Error(ErrorKind::compilation,
                  "plain Python code runs once, at compile time, so it cannot index a field for a "
                  "kernel; make the function or the property a @ti.func");
    }
    field_->require_memory();
    rank_ = field_->components()[0].placement.axes.size();
    std::size_t count = 0;
    add_indices(key, count, /*depth=*/0);
    if (count != rank_) {
      const char* repair =
          rank_ == 0 ? "its value is at [None]"
          : count < rank_
              ? "give them in one subscript, as in x[i, j], or take a row of its to_numpy()"
              : "a component follows its element, as in x[i][j], and for several elements index "
                "its to_numpy()";
      throw Error(container.is_ndarray ? ErrorKind::index : ErrorKind::assertion,
                  strf("{} has the shape {}, so it takes {} {}, but got {}; {}",
                       field_->description(), layout::to_string(field_->shape()), rank_,
                       rank_ == 1 ? "index" : "indices", count, repair));
    }
    is_plain_ = field_->is_plain();
    is_plain_ ? void(field_->address(index(), 0)) : field_->check_index(index());
  }

  nb::tuple shape() const {
    const layout::Shape& shape = field_->element_shape();
    return shape.size() == 1 ? nb::make_tuple(shape[0]) : nb::make_tuple(shape[0], shape[1]);
  }

  /// NumPy's name for a 64-bit type that holds every component.
  const char* wide_type() const {
    const auto components = field_->components();
    if (std::ranges::any_of(components, is_float, &driver::Field::Component::element)) return "f8";
    return type_of(0) == Scalar::u64 ? "u8" : "i8";
  }

  /// The component that a key names, if it is plain integers in range; otherwise -1.
  std::int64_t position(nb::handle key) const {
    const layout::Shape& shape = field_->element_shape();
    const bool is_pair = PyTuple_CheckExact(key.ptr()) && nb::len(key) == 2;
    if (shape.size() != (is_pair ? 2 : 1)) return -1;
    std::int64_t position = 0;
    for (std::size_t axis = 0; axis < shape.size(); ++axis) {
      PyObject* item = is_pair ? PyTuple_GET_ITEM(key.ptr(), axis) : key.ptr();
      const std::int64_t index = PyLong_CheckExact(item) ? PyNumber_AsSsize_t(item, nullptr) : -1;
      if (index < 0 || index >= shape[axis]) return -1;
      position = position * shape[axis] + index;
    }
    return position;
  }

  nb::object get(std::size_t component) const {
    nb::object value = scalar_to_python(load(component), type_of(component));
    if (!CallRecorder::may_watch() || !is_float(type_of(component))) return value;
    const auto [tape, is_hidden] = CallRecorder::tape_for(*field_);
    if (tape == nullptr || is_hidden || !tape->follows(*field_)) return value;
    return nb::find(*tape).attr("_read_element")(owner_, index_tuple(), component, value);
  }

  nb::list get_all() const {
    nb::list values;
    for (std::size_t k = 0; k < field_->components().size(); ++k) values.append(get(k));
    return values;
  }

  void set(std::size_t component, nb::handle value) const {
    const Bits bits = scalar_for(component, value);
    if (!is_left_to_tape(component, {&bits, 1}, value)) store(component, bits);
  }

  /// Changes nothing unless all of `value` fits.
  void set_all(nb::handle value) const {
    if (field_->element_shape().empty()) return set(0, value);
    const std::vector<Bits> all = scalars_for(value);
    if (is_left_to_tape(0, all, value)) return;
    if (!is_plain_) return driver::write_element(*field_, index(), all);
    for (std::size_t k = 0; k < all.size(); ++k) store(k, all[k]);
  }

  /// Throws if `set_all` would.
  void check(nb::handle value) const {
    field_->element_shape().empty() ? void(scalar_for(0, value)) : void(scalars_for(value));
  }

 private:
  Bits load(std::size_t component) const {
    if (!is_plain_) return driver::read_element(*field_, index())[component];
    driver::FieldClaim::await(*field_, /*writes=*/false);
    Bits bits = 0;
    const std::byte* from = address(component);
    field_->components()[component].buffer->read(&bits, from, byte_size(type_of(component)));
    return bits;
  }

  nb::tuple index_tuple() const {
    nb::list numbers;
    for (const std::int64_t each : index()) numbers.append(each);
    return nb::tuple(numbers);
  }

  /// Has a tape write the components from `first` on, if one must know.
  bool is_left_to_tape(std::size_t first, std::span<const Bits> components,
                       nb::handle value) const {
    CallRecorder* tape =
        CallRecorder::may_watch() ? CallRecorder::tape_for(*field_).recorder : nullptr;
    if (tape == nullptr || !(tape->follows_values || tape->minds(*field_))) return false;
    nb::list scalars;
    for (std::size_t k = first; const Bits bits : components) {
      scalars.append(scalar_to_python(bits, type_of(k++)));
    }
    return nb::cast<bool>(
        nb::find(*tape).attr("_write_element")(owner_, index_tuple(), first, scalars, value));
  }

  Bits scalar_for(std::size_t component, nb::handle value) const {
    const Scalar type = type_of(component);
    if (const auto bits = scalar_from_python(value.ptr(), type, Destination::element)) return *bits;
    throw Error(ErrorKind::runtime_type,
                strf("{} holds {}, so it cannot take {} ({})", field_->description(), name_of(type),
                     nb::repr(value).c_str(), type_name_of(value)));
  }

  std::vector<Bits> scalars_for(nb::handle value) const {
    const layout::Shape& shape = field_->element_shape();
    std::vector<Bits> all(field_->components().size());
    const auto is_first_type = [&](const auto& c) { return c.element == type_of(0); };
    if (std::ranges::all_of(field_->components(), is_first_type)) {
      if (matrix_from_python(value.ptr(), shape, type_of(0), Destination::element, all.data())) {
        return all;
      }
    } else if (matrix_from_python(value.ptr(), shape, Scalar::f64, Destination::element,
                                  all.data())) {
      // The components differ in type, and an integer's entry may have become a float on the way.
      for (std::size_t k = 0; k < all.size(); ++k) {
        const nb::object real = scalar_to_python(all[k], Scalar::f64);
        all[k] = scalar_for(k, is_float(type_of(k)) ? real : nb::int_(real));
      }
      return all;
    }
    throw Error(ErrorKind::runtime_type,
                strf("an element of {} is {} numbers of the shape {}, so it cannot take {}",
                     field_->description(), name_of(type_of(0)), layout::to_string(shape),
                     nb::repr(value).c_str()));
  }

  /// Tuples, lists and vectors are spliced in, as they are in a kernel.
  void add_indices(PyObject* key, std::size_t& count, int depth) {
    if (key == Py_None && depth == 0) return;
    const bool is_sequence =
        PyTuple_Check(key) || (PySequence_Check(key) != 0 && !PyUnicode_Check(key) &&
                               !nb::getattr(key, "ndim", nb::none()).equal(nb::int_(0)));
    if (is_sequence && depth < 2) {
      for (const nb::handle item : nb::tuple(nb::handle(key)))
        add_indices(item.ptr(), count, depth + 1);
      return;
    }
    if (PyIndex_Check(key) == 0) {
      const char* repair = "; for a mask or a list of indices, index its to_numpy()";
      if (PySlice_Check(key) || key == Py_Ellipsis) {
        repair =
            "; to read, slice its to_numpy(), and to write, use fill(), from_numpy() or the view "
            "to_numpy(copy=False)";
      } else if (PyFloat_Check(key)) {
        repair = "; write int(i), or divide with //";
      }
      throw Error(ErrorKind::runtime_type, strf("an index of {} must be an integer, not a {}{}",
                                                field_->description(), type_name_of(key), repair));
    }
    const Py_ssize_t index = PyNumber_AsSsize_t(key, nullptr);
    if (index == -1 && PyErr_Occurred() != nullptr) throw nb::python_error();
    if (count < rank_) index_[count] = index;
    ++count;
  }

  Scalar type_of(std::size_t component) const { return field_->components()[component].element; }

  std::span<const std::int64_t> index() const { return {index_.data(), rank_}; }

  std::byte* address(std::size_t component) const {
    field_->require_memory();
    return field_->address({index_.data(), rank_}, component);
  }

  void store(std::size_t component, Bits bits) const {
    if (!is_plain_) {
      const auto part = field_->components().size() == 1 ? field_ : field_->part(component);
      return driver::write_element(*part, index(), {&bits, 1});
    }
    driver::FieldClaim::await(*field_, /*writes=*/true);
    field_->note_write();
    std::byte* to = address(component);
    field_->components()[component].buffer->write(to, &bits, byte_size(type_of(component)));
  }

  nb::object owner_;
  std::shared_ptr<driver::Field> field_;
  std::array<std::int64_t, layout::kMaxAxes> index_{};
  std::size_t rank_ = 0;
  bool is_plain_ = true;
};

PyObject* get_item(PyObject* self, PyObject* key) {
  return guarded<PyObject*>(nullptr, [&] {
    ElementWatch::note(/*writes=*/false);
    return Element(self, key).get(0).release().ptr();
  });
}

int set_item(PyObject* self, PyObject* key, PyObject* value) {
  return guarded(-1, [&] {
    if (value == nullptr) throw nb::type_error("an element cannot be deleted");
    ElementWatch::note(/*writes=*/true);
    Element(self, key).set_all(value);
    return 0;
  });
}

}  // namespace

Container::~Container() {
  if (is_remembered) LastArrays::forget_all_with(*storage);
}

const Container* as_container(PyObject* object) {
  const bool is_one = PyObject_TypeCheck(object, container_type) != 0 && nb::inst_ready(object);
  return is_one ? nb::inst_ptr<Container>(object) : nullptr;
}

void bind_container(nb::module_& module) {
  nb::class_<Element>(module, "Element")
      .def_prop_ro("shape", &Element::shape)
      .def_prop_ro("wide_type", &Element::wide_type)
      .def("position", &Element::position, nb::arg("key").none())
      .def("get", &Element::get)
      .def("get_all", &Element::get_all)
      .def("set", &Element::set, nb::arg("component"), nb::arg("value").none())
      .def("check", &Element::check, nb::arg("value").none());

  static const PyType_Slot slots[] = {
      {Py_mp_subscript, reinterpret_cast<void*>(get_item)},
      {Py_mp_ass_subscript, reinterpret_cast<void*>(set_item)},
      {},
  };
  const auto type = nb::class_<Container>(module, "Container", nb::type_slots(slots))
                        .def(nb::init<std::shared_ptr<driver::Field>, bool>(),
                             nb::arg("storage").none(), nb::arg("is_ndarray"))
                        .def_ro("_storage", &Container::storage)
                        .def_ro("_is_ndarray", &Container::is_ndarray)
                        .def(
                            "_element",
                            [](nb::handle self, nb::handle key) {
                              ElementWatch::note(/*writes=*/false);
                              return Element(self, key.ptr());
                            },
                            nb::arg("key").none());
  container_type = reinterpret_cast<PyTypeObject*>(type.ptr());
}

}  // namespace ly::bindings
