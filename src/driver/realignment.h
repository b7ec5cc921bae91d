#pragma once

#include <cstdint>
#include <list>
#include <span>
#include <utility>
#include <vector>

#include "driver/signature.h"
#include "runtime/buffer.h"
#include "runtime/copy.h"

namespace ly::driver {

/// Aligned copies that stand in for the unaligned arrays of one call.
class Realignment {
 public:
  /// `arrays` has a view for each parameter. Throws if copies cannot overlap as the arrays do.
  Realignment(std::span<const ArrayParameter> parameters, std::vector<runtime::View> arrays,
              runtime::Executor& executor, runtime::Caller& caller);

  /// The number of each parameter that needs a copy, and that copy.
  const std::vector<std::pair<std::size_t, runtime::View>>& copies() const { return copies_; }
  /// Gives the arrays what the kernel may have written.
  void copy_back() const;

 private:
  using Group = std::vector<std::size_t>;

  std::vector<Group> groups_that_share_memory() const;
  bool copy_together(const Group& group);
  void copy_apart(const Group& group);

  std::span<const ArrayParameter> parameters_;
  std::vector<runtime::View> arrays_;
  runtime::Executor& executor_;
  runtime::Caller& caller_;
  std::list<runtime::Buffer> buffers_;
  std::vector<std::pair<std::size_t, runtime::View>> copies_;
};

}  // namespace ly::driver
