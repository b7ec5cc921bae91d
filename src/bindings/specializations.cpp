#include "bindings/specializations.h"

#include <utility>

#include "bindings/recorded_call.h"

namespace nb = nanobind;

namespace ly::bindings {
namespace {

std::string_view bytes_of(std::span<const std::uint64_t> words) {
  return {reinterpret_cast<const char*>(words.data()), words.size_bytes()};
}

}  // namespace

Specialization::~Specialization() {
  if (const auto program = plan.program.lock()) program->drop(plan.kernel.lock());
}

std::shared_ptr<Specialization> Specializations::find(const SpecializationKey& key) const {
  const auto entry = table_.find(bytes_of(key.words));
  return entry == table_.end() ? nullptr : entry->second;
}

std::shared_ptr<Specialization> Specializations::add(const SpecializationKey& key, CallPlan plan,
                                                     nb::object make_result) {
  auto added = std::make_shared<Specialization>();
  added->key.assign(key.words.begin(), key.words.end());
  added->plan = std::move(plan);
  added->make_result = std::move(make_result);
  prepare_for_derivatives(*added);
  // While it is alive, so is this table: the table owns it, or a call of the table's kernel does.
  const nb::object on_death = nb::cpp_function([this, weak = std::weak_ptr(added)](nb::handle) {
    if (const auto specialization = weak.lock()) remove(*specialization);
  });
  for (PyObject* object : key.identities) {
    const nb::object weak = nb::steal(PyWeakref_NewRef(object, on_death.ptr()));
    if (!weak) PyErr_Clear();
    added->references.append(weak ? nb::handle(weak) : nb::handle(object));
  }
  // Another thread may have compiled the same meanwhile.
  const auto replaced = table_.extract(bytes_of(added->key));
  table_.emplace(bytes_of(added->key), added);
  return added;
}

// Destroying a specialisation can run Python code that comes back here, so each of these takes
// entries out of the table first and lets them die afterwards.

void Specializations::remove(const Specialization& specialization) {
  const auto removed = table_.extract(bytes_of(specialization.key));
}

void Specializations::remove_expired() {
  std::vector<std::shared_ptr<Specialization>> expired;
  for (const auto& [key, specialization] : table_) {
    if (specialization->plan.kernel.expired()) expired.push_back(specialization);
  }
  for (const auto& specialization : expired) remove(*specialization);
}

void Specializations::clear() { const auto removed = std::exchange(table_, {}); }

int Specializations::traverse(visitproc visit, void* arg) const {
  for (const auto& [key, specialization] : table_) {
    Py_VISIT(specialization->make_result.ptr());
    Py_VISIT(specialization->references.ptr());
  }
  return 0;
}

}  // namespace ly::bindings
