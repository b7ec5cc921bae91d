#include "bindings/kernel_call.h"

#include <nanobind/stl/string.h>

#include <algorithm>
#include <array>
#include <utility>

#include "bindings/array_argument.h"
#include "bindings/call_recorder.h"
#include "bindings/conducted_call.h"
#include "bindings/last_arrays.h"
#include "bindings/python_caller.h"
#include "bindings/python_errors.h"
#include "driver/engine.h"
#include "driver/field.h"
#include "support/error.h"
#include "support/function_ref.h"

namespace nb = nanobind;

namespace ly::bindings {
namespace {

/// Enough for some thirty arrays; a larger call goes on in the heap.
constexpr std::size_t kStackBytes = 16384;

using Arguments = std::pmr::vector<PyObject*>;

template <class... Args>
[[noreturn]] void refuse_call(const Callable& callable, std::string_view pattern,
                              const Args&... args) {
  std::string names;
  for (const Parameter& parameter : callable.parameters) {
    names += (names.empty() ? "" : ", ") + parameter.name;
  }
  throw Error(ErrorKind::syntax, strf("{}({}) {}", callable.name, names, strf(pattern, args...)));
}

std::size_t position_of(const Callable& callable, PyObject* keyword) {
  const auto& all = callable.parameters;
  // Keywords are nearly always interned, so addresses are worth comparing first.
  auto found = std::ranges::find_if(all, [&](auto& p) { return p.keyword.ptr() == keyword; });
  if (found == all.end()) {
    found =
        std::ranges::find_if(all, [&](auto& p) { return p.keyword.equal(nb::handle(keyword)); });
  }
  if (found == all.end())
    refuse_call(callable, "has no parameter '{}'", nb::str(nb::handle(keyword)).c_str());
  return static_cast<std::size_t>(found - all.begin());
}

/// Puts keyword arguments and defaults in their places.
void arrange(const Callable& callable, PyObject* const* args, std::size_t count, PyObject* keywords,
             Arguments& arranged) {
  const std::size_t wanted = callable.parameters.size();
  if (count > wanted) refuse_call(callable, "got {} arguments, which is too many", count);
  arranged.resize(wanted);
  std::copy_n(args, count, arranged.begin());
  for (Py_ssize_t k = 0; keywords != nullptr && k < PyTuple_GET_SIZE(keywords); ++k) {
    const std::size_t position = position_of(callable, PyTuple_GET_ITEM(keywords, k));
    if (arranged[position] != nullptr) {
      refuse_call(callable, "got two values for '{}'", callable.parameters[position].name);
    }
    arranged[position] = args[count + static_cast<std::size_t>(k)];
  }
  PyObject* const defaults = callable.defaults.ptr();
  for (std::size_t position = count; position < wanted; ++position) {
    if (arranged[position] != nullptr) continue;
    const Py_ssize_t which =
        PyTuple_GET_SIZE(defaults) - static_cast<Py_ssize_t>(wanted - position);
    if (which < 0)
      refuse_call(callable, "got no value for '{}'", callable.parameters[position].name);
    arranged[position] = PyTuple_GET_ITEM(defaults, which);
  }
}

/// One call: look at the arguments, find or compile their specialisation, fill its slots, and run.
class Call {
 public:
  Call(Callable& callable, std::pmr::memory_resource& memory)
      : callable_(callable),
        memory_(memory),
        reader_(memory),
        key_(memory),
        leaves_(&memory),
        arrays_(&memory),
        held_(&memory),
        captured_(memory) {
    const std::size_t count = callable.parameters.size();
    key_.words.reserve(2 * count);
    leaves_.reserve(count);
    arrays_.reserve(count);
  }

  void add(const Parameter& parameter, PyObject* argument) {
    switch (parameter.kind) {
      case Parameter::Kind::pack: return add_pack(parameter, argument);
      case Parameter::Kind::value: break;
      case Parameter::Kind::array: add_array(parameter, argument); break;
      case Parameter::Kind::dataclass:
        key_.add_identity(reinterpret_cast<PyObject*>(Py_TYPE(argument)));
        break;
      case Parameter::Kind::self: key_.add_identity(argument); break;
      case Parameter::Kind::template_:
        key_.add_template(argument, parameter.name, callable_.known_values);
        break;
    }
    leaves_.push_back(argument);
  }

  nb::object run(Direction direction) {
    given_leaves_ = leaves_.size();
    given_arrays_ = arrays_.size();
    may_repeat_ = direction == Direction::forward;
    // Fields may have been bound to any of the specialisations, so all are asked before one binds.
    if (!choose(&Specialization::find) && !choose(&Specialization::bind)) specialize();
    if (direction == Direction::nowhere) [[unlikely]]
      return compile_ahead();
    if (specialization_->plan.conductor) [[unlikely]]
      return run_conducted(direction);
    if (direction == Direction::reverse || CallRecorder::may_watch() ||
        binding_->is_always_recorded) [[unlikely]] {
      return run_recorded(direction);
    }
    return run_plainly();
  }

 private:
  using Binder = Binding* (Specialization::*)(std::span<PyObject* const>);

  nb::object run_plainly() {
    PythonCaller<driver::Invocation> invocation(*kernel_, memory_);
    if (repeated_) invocation.set_arrays(repeated_->placed);
    for (const CallPlan::Value& value : specialization_->plan.values) {
      value.layout.pack(leaves_[value.argument], invocation.scalars_from(value.slot));
    }
    for (const auto& [slot, bits] : captured_.scalars) invocation.set_scalar(slot, bits);
    const bool is_fusing = kernel_->engine().is_fusing();
    if (repeated_) {
      for (const driver::Field* written : repeated_->written) written->note_write();
      if (!is_fusing || !invocation.try_to_defer(repeated_->storages)) invocation.run();
    } else {
      const std::size_t given = arrays_.size();
      pass_arrays(specialization_->plan, *kernel_, invocation);
      if (!is_fusing || !try_to_defer(invocation)) invocation.run();
      // A gradient may be another array next time.
      if (given != 0 && given == arrays_.size() && invocation.can_be_repeated()) {
        specialization_->last_arrays.note(kernel_, arrays_, invocation);
      }
    }
    calling_python([&] { reader_.write_back(); });
    return result(*specialization_, kernel_->info().results,
                  [&](std::size_t k) { return invocation.result(k); });
  }

  /// Nothing tells us when an array of another library is looked at.
  bool try_to_defer(driver::Invocation& invocation) {
    std::pmr::vector<const driver::Field*> storages(&memory_);
    for (const PassedArray& array : arrays_) {
      if (array.storage == nullptr) return false;
      storages.push_back(array.storage);
    }
    return invocation.try_to_defer(storages);
  }

  bool use_binding(Binder binder) {
    binding_ = (*specialization_.*binder)(captured_.fields);
    return binding_ != nullptr && (kernel_ = binding_->kernel.lock());
  }

  /// Looks for a specialisation that suits what the kernel captures now.
  bool choose(Binder binder) {
    Specializations& known = callable_.specializations;
    for (std::size_t rank = 0; (specialization_ = known.find(key_, rank)); ++rank) {
      drop_members();
      if (!specialization_->captures.read(leaves_, captured_)) continue;
      add_members();
      if (repeats_last_launch() || (read_member_arrays() && use_binding(binder))) {
        if (rank != 0) known.rank_first(*specialization_);
        return true;
      }
    }
    return false;
  }

  /// Adds the members of dataclasses that the specialisation uses.
  void add_members() {
    const std::span<const std::size_t> steps = specialization_->captures.members();
    leaves_.reserve(leaves_.size() + steps.size());
    for (const std::size_t step : steps) leaves_.push_back(captured_.values()[step]);
  }

  /// If so, the call is a plain one, and its member arrays need not be read.
  bool repeats_last_launch() {
    const std::shared_ptr<const LastArrays::Launch>& last = specialization_->last_arrays.launch();
    if (!last || !may_repeat_ || CallRecorder::may_watch()) return false;
    auto source = last->sources.begin();
    for (const PassedArray& array : arrays_) {
      if (array.source != *source++) return false;
    }
    for (const CallPlan::MemberArray& member : specialization_->plan.member_arrays) {
      if (leaves_[member.argument] != *source++) return false;
    }
    if (!use_binding(&Specialization::find) || kernel_ != last->kernel.lock()) return false;
    repeated_ = last;
    return true;
  }

  /// Says whether they suit the specialisation.
  bool read_member_arrays() {
    const auto& wanted = specialization_->plan.member_arrays;
    arrays_.reserve(arrays_.size() + wanted.size());
    return std::ranges::all_of(wanted, [&](const CallPlan::MemberArray& member) {
      PassedArray& array = read_array(leaves_[member.argument], member.name);
      return classify(array, member.annotation) == member.kind &&
             std::ranges::equal(array.element_shape(), member.element_shape) &&
             (!member.struct_dtype || member.struct_dtype.equal(nb::handle(array.struct_dtype)));
    });
  }

  void drop_members() {
    leaves_.resize(given_leaves_);
    arrays_.resize(given_arrays_);
  }

  nb::object compile_ahead() {
    if (specialization_->plan.conductor) return nb::none();  // It alone knows the other arrays.
    PythonCaller<driver::Invocation> invocation(*kernel_, memory_);
    pass_arrays(specialization_->plan, *kernel_, invocation, /*will_run=*/false);
    invocation.compile_ahead();
    return nb::none();
  }

  RecordedCall record() {
    std::vector<nb::object> sources;
    sources.reserve(arrays_.size());
    for (const PassedArray& array : arrays_) sources.push_back(nb::borrow(array.source));
    return {specialization_, binding_->shared_from_this(), leaves_, captured_.scalars,
            std::move(sources)};
  }

  nb::object run_conducted(Direction direction) {
    ConductedCall call{record(), kernel_, direction == Direction::reverse};
    for (const PassedArray& array : arrays_) {
      call.shapes.emplace_back(array.shape.begin(), array.shape.end());
    }
    for (PyObject* value : captured_.values()) call.captured.push_back(nb::borrow(value));
    call.seed = call.is_reverse ? 0 : kernel_->engine().next_seed();
    return calling_python([&] { return specialization_->plan.conductor(std::move(call)); });
  }

  nb::object run_recorded(Direction direction) {
    RecordedCall call = record();
    if (direction == Direction::reverse) {
      call.run_reverse_mode();
      return nb::none();
    }
    // Members are passed as arguments are, with their gradients.
    Arguments constants(captured_.values().begin(), captured_.values().end(), &memory_);
    for (const std::size_t step : specialization_->captures.members()) constants[step] = Py_None;
    const std::vector<Bits> results = CallRecorder::run(call, constants);
    const nb::object made = result(*specialization_, kernel_->info().results,
                                   [&](std::size_t k) { return results[k]; });
    return call.result_cells ? call.result_cells.attr("follow")(made) : made;
  }

  void add_pack(const Parameter& parameter, PyObject* pack) {
    static PyObject* const attribute = PyUnicode_InternFromString("__arguments__");
    const nb::object entries = nb::getattr(pack, attribute, nb::none());
    const bool may_fit =
        PyDict_Check(entries.ptr()) && nb::len(entries) == parameter.members.size();
    for (const Parameter& member : parameter.members) {
      PyObject* entry = may_fit ? PyDict_GetItem(entries.ptr(), member.keyword.ptr()) : nullptr;
      if (entry == nullptr) {
        throw Error(
            ErrorKind::runtime_type,
            strf("the argument '{}' must be an argpack or a texture, as its annotation says, but "
                 "got {}",
                 parameter.name, nb::repr(pack).c_str()));
      }
      add(member, held_.emplace_back(nb::borrow(entry)).ptr());
    }
  }

  PassedArray& read_array(PyObject* source, const std::string& name) {
    return arrays_.emplace_back(calling_python([&] { return reader_.read(source, name); }));
  }

  void add_array(const Parameter& parameter, PyObject* argument) {
    PassedArray& array = read_array(argument, parameter.name);
    key_.words.push_back(classify(array, parameter.array));
    for (const std::int64_t extent : array.element_shape()) {
      key_.words.push_back(static_cast<std::uint64_t>(extent));
    }
    if (array.struct_dtype == nullptr) return;
    key_.add_value(array.struct_dtype, callable_.known_values);
    // Struct types that lie alike may still differ in their methods.
    key_.add_identity(nb::getattr(argument, "element_type", nb::none()).ptr());
  }

  void specialize() {
    drop_members();
    nb::list leaves;
    for (PyObject* leaf : leaves_) leaves.append(nb::handle(leaf));
    nb::list arrays;
    for (const PassedArray& array : arrays_) arrays.append(describe(array));
    Specializations& known = callable_.specializations;
    known.remove_expired();
    const nb::object history = known.history(key_);
    const nb::object translate = callable_.definition.attr("specialize");
    const nb::object made = calling_python([&] { return translate(leaves, arrays, history); });
    const nb::object record = made[2];
    specialization_ =
        std::make_shared<Specialization>(nb::cast<CallPlan>(made[0]), made[1], record);
    known.add(key_, specialization_, history, record.attr("anchors"));
    // This call uses what the translation saw, which another thread may have changed since.
    specialization_->captures.adopt(record.attr("values"), captured_);
    add_members();
    if (!read_member_arrays()) {
      throw Error(ErrorKind::runtime,
                  strf("an array in a dataclass changed its type or its axes while '{}' was being "
                       "compiled",
                       callable_.name));
    }
    if (!use_binding(&Specialization::bind)) {
      throw Error(ErrorKind::runtime,
                  strf("ti.init(), ti.reset() or the destroy() of a tree came while '{}' was being "
                       "compiled",
                       callable_.name));
    }
  }

  void pass_arrays(const CallPlan& plan, const driver::Kernel& kernel,
                   driver::Invocation& invocation, bool will_run = true) {
    std::size_t parameter = 0;
    for (const CallPlan::Array& step : plan.arrays) {
      if (step.is_gradient) {
        const std::string& name = kernel.signature().arrays[parameter].name;
        arrays_.push_back(reader_.read_gradient(arrays_[step.argument], name));
      }
      const PassedArray& array = step.is_gradient ? arrays_.back() : arrays_[step.argument];
      if (will_run && kernel.signature().arrays[parameter].is_written)
        ArrayReader::note_write(array);
      driver::ArrayArgument argument = array;
      std::byte* const data = argument.data;
      for (const std::int64_t offset : step.member_offsets) {
        argument.data = data + offset;
        invocation.set_array(parameter++, argument);
      }
    }
  }

  static nb::object result(const Specialization& specialization, const std::vector<Scalar>& types,
                           FunctionRef<Bits(std::size_t)> bits) {
    if (specialization.make_result.is_none()) {
      return types.empty() ? nb::none() : scalar_to_python(bits(0), types[0]);
    }
    nb::list scalars;
    for (std::size_t k = 0; k < types.size(); ++k) {
      scalars.append(scalar_to_python(bits(k), types[k]));
    }
    return calling_python([&] { return specialization.make_result(scalars); });
  }

  Callable& callable_;
  std::pmr::memory_resource& memory_;
  ArrayReader reader_;
  SpecializationKey key_;
  Arguments leaves_;  // The arguments, with packs replaced by their members.
  std::pmr::vector<PassedArray> arrays_;
  std::size_t given_leaves_ = 0;  // The rest of both are members of dataclasses.
  std::size_t given_arrays_ = 0;
  std::pmr::vector<nb::object> held_;
  Captured captured_;
  std::shared_ptr<Specialization> specialization_;
  Binding* binding_ = nullptr;  // Until Python code next runs.
  std::shared_ptr<driver::Kernel> kernel_;
  bool may_repeat_ = false;
  std::shared_ptr<const LastArrays::Launch> repeated_;
};

}  // namespace

Parameter::Parameter(nb::handle description)
    : kind(nb::cast<Kind>(description.attr("kind"))),
      keyword(description.attr("keyword")),
      name(nb::cast<std::string>(description.attr("name"))),
      array{nb::cast<int>(description.attr("element_rank")),
            nb::cast<bool>(description.attr("needs_grad"))} {
  for (const nb::handle member : description.attr("members")) members.emplace_back(member);
}

Callable::Callable(nb::handle definition)
    : name(nb::cast<std::string>(definition.attr("name"))),
      definition(nb::borrow(definition)),
      defaults(nb::tuple(definition.attr("defaults"))),
      known_values(nb::dict()) {
  for (const nb::handle parameter : definition.attr("parameters"))
    parameters.emplace_back(parameter);
}

nb::object Callable::call(PyObject* const* args, std::size_t count, PyObject* keywords,
                          Direction direction) {
  if (!definition) throw Error(ErrorKind::state, "the kernel has been garbage-collected");
  std::array<std::byte, kStackBytes> stack;
  std::pmr::monotonic_buffer_resource memory(stack.data(), stack.size());
  Arguments arranged(&memory);
  if (keywords != nullptr || count != parameters.size()) {
    arrange(*this, args, count, keywords, arranged);
    args = arranged.data();
  }
  Call call(*this, memory);
  for (std::size_t k = 0; k < parameters.size(); ++k) call.add(parameters[k], args[k]);
  return call.run(direction);
}

int Callable::traverse(visitproc visit, void* arg) const {
  for (const nb::object* held : {&definition, &defaults, &known_values}) {
    Py_VISIT(held->ptr());
  }
  return specializations.traverse(visit, arg);
}

void Callable::clear() {
  for (nb::object* held : {&definition, &defaults, &known_values}) {
    const nb::object released = std::move(*held);
  }
  specializations.clear();
}

}  // namespace ly::bindings
