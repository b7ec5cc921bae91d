#pragma once

#include <cstdint>
#include <map>
#include <memory>

#include "runtime/buffer.h"

namespace ly::driver {

using Block = std::shared_ptr<runtime::Buffer>;

/// By size.
class SpareBlocks : public std::multimap<std::int64_t, std::unique_ptr<runtime::Buffer>> {};

/// The memory that a tape takes, where kernels run. It hands blocks out again, since fresh pages
/// cost more than the copy that fills them. It must outlive them.
class Pool {
 public:
  /// It takes over what is in `spare`, and in the end leaves there those that it has used.
  Pool(runtime::Accelerator* accelerator, const std::shared_ptr<SpareBlocks>& spare);
  ~Pool();
  Pool(const Pool&) = delete;
  Pool& operator=(const Pool&) = delete;

  /// Of at least `bytes`. The contents are undefined, unless they must be zeros.
  Block take(std::int64_t bytes, bool must_be_zeros = false);

  std::int64_t in_use() const { return in_use_; }
  /// The most that it has held of the blocks that it has used.
  std::int64_t peak() const { return peak_; }
  /// Blocks that are not in use are freed to stay below this.
  std::int64_t limit = 0;

 private:
  runtime::Accelerator* accelerator_;
  std::weak_ptr<SpareBlocks> spare_;
  SpareBlocks inherited_;
  SpareBlocks idle_;
  std::int64_t in_use_ = 0;
  std::int64_t held_ = 0;
  std::int64_t inherited_bytes_ = 0;
  std::int64_t peak_ = 0;
};

}  // namespace ly::driver
