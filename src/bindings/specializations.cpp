#include "bindings/specializations.h"

#include <nanobind/stl/vector.h>

#include <algorithm>
#include <utility>

#include "bindings/interpreter_lock.h"
#include "bindings/recorded_call.h"
#include "driver/field.h"
#include "driver/kernel.h"

namespace nb = nanobind;

// Destroying a specialisation or a binding can run Python code that comes back here, so whatever
// removes one takes it out of its table first and lets it die afterwards.

namespace ly::bindings {
namespace {

/// Static code may see new values without end, and fields may be paired in very many ways.
constexpr std::size_t kMostForOneKey = 64;
constexpr std::size_t kMostBindings = 16384;

template <class Words>
std::string_view bytes_of(const Words& words) {
  return {reinterpret_cast<const char*>(words.data()), std::span(words).size_bytes()};
}

void refer_to(nb::handle object, nb::handle on_death, nb::list& references) {
  const nb::object weak = nb::steal(PyWeakref_NewRef(object.ptr(), on_death.ptr()));
  if (!weak) PyErr_Clear();
  references.append(weak ? nb::handle(weak) : object);
}

}  // namespace

Binding::~Binding() {
  if (const auto owner = program.lock()) owner->drop(kernel.lock());
}

Specialization::Specialization(CallPlan plan, nb::object make_result, nb::handle record)
    : plan(std::move(plan)),
      make_result(std::move(make_result)),
      captures(record),
      storages_of_(record.attr("storages_of")) {}

Specialization::~Specialization() {
  if (const auto program = plan.program.lock()) program->drop(plan.kernel.lock());
}

Binding* Specialization::find(std::span<PyObject* const> fields) {
  if (latest_ == nullptr || latest_->first != bytes_of(fields)) {
    const auto entry = bindings_.find(bytes_of(fields));
    if (entry == bindings_.end()) return nullptr;
    latest_ = &*entry;
  }
  return latest_->second.get();
}

Binding* Specialization::bind(std::span<PyObject* const> fields) {
  nb::list given;
  for (PyObject* field : fields) given.append(nb::handle(field));
  const nb::object storages = calling_python([&] { return storages_of_(given); });
  const auto pattern = plan.kernel.lock();
  if (storages.is_none() || !pattern) return nullptr;
  auto signature = plan.open_fields.fill(pattern->signature(),
                                         nb::cast<std::vector<const driver::Field*>>(storages));
  if (!signature) return nullptr;

  auto binding = std::make_shared<Binding>();
  binding->program = plan.program;
  binding->kernel = plan.program.lock()->add_kernel(*pattern, std::move(*signature));
  prepare_for_derivatives(*binding, analyses_);
  const std::string addresses(bytes_of(fields));
  const nb::object on_death = nb::cpp_function([weak = weak_from_this(), addresses](nb::handle) {
    if (const auto specialization = weak.lock()) specialization->unbind(addresses);
  });
  for (PyObject* field : fields) refer_to(field, on_death, binding->references);
  if (bindings_.size() >= kMostBindings) unbind(std::string(bindings_.begin()->first));
  // Another thread may have bound the same meanwhile.
  return bindings_.try_emplace(addresses, binding).first->second.get();
}

void Specialization::unbind(const std::string& fields) {
  latest_ = nullptr;
  const auto removed = bindings_.extract(fields);
}

int Specialization::traverse(visitproc visit, void* arg) const {
  Py_VISIT(make_result.ptr());
  Py_VISIT(plan.conductor.ptr());
  Py_VISIT(references.ptr());
  Py_VISIT(storages_of_.ptr());
  return captures.traverse(visit, arg);
}

std::shared_ptr<Specialization> Specializations::find(const SpecializationKey& key,
                                                      std::size_t rank) const {
  const auto entry = table_.find(bytes_of(key.words));
  if (entry == table_.end() || rank >= entry->second.members.size()) return nullptr;
  return entry->second.members[rank];
}

void Specializations::rank_first(const Specialization& specialization) {
  const auto entry = table_.find(specialization.key);
  if (entry == table_.end()) return;
  auto& members = entry->second.members;
  const auto found =
      std::ranges::find_if(members, [&](auto& each) { return each.get() == &specialization; });
  if (found != members.end()) std::rotate(members.begin(), found, found + 1);
}

nb::object Specializations::history(const SpecializationKey& key) const {
  const auto entry = table_.find(bytes_of(key.words));
  return entry == table_.end() ? nb::dict() : entry->second.history;
}

void Specializations::add(const SpecializationKey& key,
                          const std::shared_ptr<Specialization>& added, nb::object history,
                          nb::handle anchors) {
  added->key = bytes_of(key.words);
  // It has ended unless the table owns it, and then the table is alive.
  const nb::object on_death = nb::cpp_function([this, weak = std::weak_ptr(added)](nb::handle) {
    const auto specialization = weak.lock();
    if (specialization && !specialization->captures.has_ended()) remove(*specialization);
  });
  for (PyObject* object : key.identities) refer_to(object, on_death, added->references);
  for (const nb::handle object : anchors) refer_to(object, on_death, added->references);
  Family& family = table_[added->key];
  std::swap(family.history, history);
  family.members.insert(family.members.begin(), added);
  if (family.members.size() > kMostForOneKey) remove(*std::shared_ptr(family.members.back()));
}

void Specializations::remove(Specialization& specialization) {
  specialization.captures.end();
  const auto entry = table_.find(specialization.key);
  if (entry == table_.end()) return;
  std::erase_if(entry->second.members, [&](auto& each) { return each.get() == &specialization; });
  if (entry->second.members.empty()) const auto removed = table_.extract(entry);
}

void Specializations::remove_expired() {
  std::vector<std::shared_ptr<Specialization>> expired;
  for (const auto& [key, family] : table_) {
    for (const auto& member : family.members) {
      if (member->plan.kernel.expired()) expired.push_back(member);
    }
  }
  for (const auto& specialization : expired) remove(*specialization);
}

void Specializations::clear() {
  const auto removed = std::exchange(table_, {});
  for (const auto& [key, family] : removed) {
    for (const auto& member : family.members) member->captures.end();
  }
}

std::size_t Specializations::size() const {
  std::size_t count = 0;
  for (const auto& [key, family] : table_) count += family.members.size();
  return count;
}

int Specializations::traverse(visitproc visit, void* arg) const {
  for (const auto& [key, family] : table_) {
    Py_VISIT(family.history.ptr());
    for (const auto& member : family.members) {
      if (const int outcome = member->traverse(visit, arg)) return outcome;
    }
  }
  return 0;
}

}  // namespace ly::bindings
