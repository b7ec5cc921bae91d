#pragma once

#include <nanobind/nanobind.h>

#include <cstdint>
#include <memory>
#include <span>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "bindings/call_plan.h"
#include "bindings/template_argument.h"

namespace ly::bindings {

class Derivatives;

/// A kernel's compiled form for one key. Its fields are let go when it is.
struct Specialization {
  Specialization() = default;
  ~Specialization();
  Specialization(const Specialization&) = delete;
  Specialization& operator=(const Specialization&) = delete;

  std::vector<std::uint64_t> key;
  CallPlan plan;
  nanobind::object make_result;  ///< From a list of scalars; None for one scalar or no result.
  nanobind::list references;     ///< To the key's identities: weak, where they allow it.
  std::shared_ptr<Derivatives> derivatives;
  bool remembers_seeds = false;  ///< A later `kernel.grad` may want a call's random numbers.
};

/// The specialisations of one kernel. Each is removed when an object in its key dies, before that
/// object's address can be used again.
class Specializations {
 public:
  /// Null when there is none.
  std::shared_ptr<Specialization> find(const SpecializationKey& key) const;
  std::shared_ptr<Specialization> add(const SpecializationKey& key, CallPlan plan,
                                      nanobind::object make_result);
  /// Removes those whose kernels a reset or a `destroy` has dropped.
  void remove_expired();
  void clear();
  std::size_t size() const { return table_.size(); }
  int traverse(visitproc visit, void* arg) const;

 private:
  void remove(const Specialization& specialization);

  /// Keyed by the bytes of each one's own `key`.
  std::unordered_map<std::string_view, std::shared_ptr<Specialization>> table_;
};

}  // namespace ly::bindings
