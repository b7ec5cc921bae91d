#pragma once

#include <nanobind/nanobind.h>

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "bindings/array_argument.h"
#include "driver/invocation.h"

namespace ly::bindings {

/// What a specialisation's latest launch worked out from its arrays, if all were our own ndarrays.
/// Those never move, so a call that passes the same objects need not look inside them. It is
/// forgotten when one of them dies. The interpreter's lock guards it.
class LastArrays {
 public:
  struct Launch {
    std::weak_ptr<driver::Kernel> kernel;
    std::vector<PyObject*> sources;
    std::vector<const driver::Field*> storages;
    std::vector<const driver::Field*> written;
    std::vector<std::shared_ptr<runtime::Buffer>> buffers;  ///< A reset may come while it runs.
    driver::PlacedArrays placed;
  };

  LastArrays() = default;
  ~LastArrays() { forget(); }
  LastArrays(const LastArrays&) = delete;
  LastArrays& operator=(const LastArrays&) = delete;

  /// Null if there is none.
  const std::shared_ptr<const Launch>& launch() const { return launch_; }
  /// After a launch, with an array for each of the kernel's. It is kept if the one before was
  /// alike.
  void note(const std::shared_ptr<driver::Kernel>& kernel, std::span<const PassedArray> arrays,
            const driver::Invocation& invocation);

  static void forget_all_with(const driver::Field& dying);
  static void forget_all();

 private:
  void forget();

  std::shared_ptr<const Launch> launch_;
  std::uint64_t previous_ = 0;  ///< A hash of the addresses that were last noted.
};

}  // namespace ly::bindings
