#pragma once

#include <nanobind/nanobind.h>

#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "bindings/call_plan.h"
#include "bindings/captured_argument.h"
#include "bindings/last_arrays.h"
#include "bindings/template_argument.h"

namespace ly::driver {
struct Analyses;
}

namespace ly::bindings {

class Derivatives;

struct BytesHash : std::hash<std::string_view> {
  using is_transparent = void;
};
template <class Value>
using ByBytes = std::unordered_map<std::string, Value, BytesHash, std::equal_to<>>;

/// A specialisation's kernel on one choice of captured fields, which are let go when it is.
struct Binding : std::enable_shared_from_this<Binding> {
  Binding() = default;
  ~Binding();
  Binding(const Binding&) = delete;
  Binding& operator=(const Binding&) = delete;

  std::weak_ptr<driver::Program> program;
  std::weak_ptr<driver::Kernel> kernel;
  nanobind::list references;  ///< Weak ones, to the fields.
  std::shared_ptr<Derivatives> derivatives;
  /// A later gradient must know of each call: of its random numbers, or that it wrote to a `.grad`.
  bool is_always_recorded = false;
};

/// One translation of a kernel, which serves the calls of its key whose captures pass their checks.
class Specialization : public std::enable_shared_from_this<Specialization> {
 public:
  /// `record` is a `liangyi.lang.captures.Record`.
  Specialization(CallPlan plan, nanobind::object make_result, nanobind::handle record);
  ~Specialization();
  Specialization(const Specialization&) = delete;
  Specialization& operator=(const Specialization&) = delete;

  /// Null if these fields have not been bound.
  Binding* find(std::span<PyObject* const> fields);
  /// Null if they do not suit the code. The binding is removed when one of them dies.
  Binding* bind(std::span<PyObject* const> fields);
  int traverse(visitproc visit, void* arg) const;

  std::string key;
  CallPlan plan;
  nanobind::object make_result;  ///< From a list of scalars; None for one scalar or no result.
  Captures captures;
  LastArrays last_arrays;
  nanobind::list references;  ///< To the key's identities and the anchors: weak, if they allow it.

 private:
  void unbind(const std::string& fields);

  nanobind::object storages_of_;  ///< Of a list of fields, or None if they differ in kind.
  ByBytes<std::shared_ptr<Binding>> bindings_;  ///< By the addresses of the fields.
  const decltype(bindings_)::value_type* latest_ = nullptr;
  std::shared_ptr<driver::Analyses> analyses_;
};

/// The specialisations of one kernel. Each is removed when an object that it knows by address dies,
/// before that address can be used again.
class Specializations {
 public:
  /// Those of a key are ranked by their latest use. Null past the last.
  std::shared_ptr<Specialization> find(const SpecializationKey& key, std::size_t rank) const;
  void rank_first(const Specialization& specialization);
  /// A dict in which a key's translations note what they have captured.
  nanobind::object history(const SpecializationKey& key) const;
  void add(const SpecializationKey& key, const std::shared_ptr<Specialization>& added,
           nanobind::object history, nanobind::handle anchors);
  /// Removes those whose kernels a reset or a `destroy` has dropped.
  void remove_expired();
  void clear();
  std::size_t size() const;
  int traverse(visitproc visit, void* arg) const;

 private:
  struct Family {
    std::vector<std::shared_ptr<Specialization>> members;
    nanobind::object history;
  };

  void remove(Specialization& specialization);

  ByBytes<Family> table_;
};

}  // namespace ly::bindings
