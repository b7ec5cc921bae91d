#pragma once

#include <cstdint>
#include <map>
#include <memory>

#include "runtime/buffer.h"

namespace ly::driver {

using Block = std::shared_ptr<runtime::Buffer>;

/// The memory that a tape takes, where kernels run. It hands blocks out again, since fresh pages
/// cost more than the copy that fills them. It must outlive them.
class Pool {
 public:
  explicit Pool(runtime::Accelerator* accelerator) : accelerator_(accelerator) {}

  /// Of at least `bytes`. The contents are undefined, unless they must be zeros.
  Block take(std::int64_t bytes, bool must_be_zeros = false);

  std::int64_t in_use() const { return in_use_; }
  /// The most that it has held, in use or not.
  std::int64_t peak() const { return peak_; }
  /// Blocks that are not in use are freed to stay below this.
  std::int64_t limit = 0;

 private:
  runtime::Accelerator* accelerator_;
  std::multimap<std::int64_t, std::unique_ptr<runtime::Buffer>> idle_;  // By size.
  std::int64_t in_use_ = 0;
  std::int64_t held_ = 0;
  std::int64_t peak_ = 0;
};

}  // namespace ly::driver
