#pragma once

// What the host does to sparse and quantised fields, and to those on a GPU. Each is a kernel that
// is compiled on first use, so their formats are implemented once, for every back end.

#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include "driver/field.h"
#include "runtime/caller.h"

namespace ly::driver {

class Invocation;
class Kernel;

/// Starts a call in some other way than by running it.
using Start = std::function<void(Invocation&)>;

/// Every component of an element, whose index must be in range.
std::vector<Bits> read_element(const Field& field, std::span<const std::int64_t> index);
void write_element(const Field& field, std::span<const std::int64_t> index,
                   std::span<const Bits> components);

enum class Transfer : std::uint8_t {
  from_active_cells,
  to_active_cells,
  to_any_cells,  ///< All but those that read zero and are given zero, which may so stay inactive.
  to_all_cells,
  added_to_active_cells,
};
/// `array` has the field's shape followed by its element's, and is aligned. It is in the host's
/// memory or in that of `cuda_device`, for which dense fields come here too.
void transfer_cells(const Field& field, Transfer transfer, const runtime::View& array,
                    runtime::Caller& caller, int cuda_device = -1, const Start& start = {});

/// Gives each active element these components.
void fill_cells(const Field& field, std::span<const Bits> components, runtime::Caller& caller,
                const Start& start = {});

/// Deactivates every cell of a node and of those below it.
void deactivate_all(Program& program, FieldTree& tree, layout::NodeId node,
                    runtime::Caller& caller);

/// A launch that fails or is interrupted skips its last tasks. This frees the blocks that it left
/// deactivated, and mends the books of its sparse structures if it `was_cut_short` within a task.
void clean_up_after(const Kernel& kernel, bool was_cut_short);

struct PoolUsage {
  std::string name;
  std::int64_t block_bytes = 0;
  std::int64_t active = 0;
  std::int64_t held = 0;  ///< Blocks that have memory, in use or free.
  std::int64_t capacity = 0;
};
std::vector<PoolUsage> pool_usage(Program& program, FieldTree& tree);

}  // namespace ly::driver
