#pragma once

// The built-in kernels with which a tape copies parts of fields, for any layout and back end.

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "driver/field_tree.h"
#include "driver/kernel_draft.h"
#include "runtime/caller.h"

namespace ly::driver {

enum class Toward : std::uint8_t { copy, field };

/// What an element takes in a copy, where its components lie as in a C struct.
std::int64_t packed_bytes(const Field& field);
/// Between a box of a field that is not sparse and a row-major copy.
void copy_box(const Field& field, const Box& box, std::byte* copy, Toward toward,
              runtime::Caller& caller);
/// The fields are plain, and lie in one node.
void clear_box(std::span<const Field* const> fields, const Box& box, runtime::Caller& caller);
/// Sets the gradient of a sparse field to zero wherever the field is inactive.
void clear_inactive(const Field& field, const Field& gradient, runtime::Caller& caller);

/// Lists the active cells of one node of a sparse tree, each with its coordinates and some of the
/// scalars that it holds.
class CellLister {
 public:
  /// `places` are children of the node.
  CellLister(std::shared_ptr<Program> program, std::shared_ptr<FieldTree> tree, layout::NodeId node,
             std::vector<layout::NodeId> places);

  std::int64_t row_bytes() const;
  /// Returns how many cells there are, and lists them if they fit.
  std::int64_t list(std::byte* rows, std::int64_t room, runtime::Caller& caller) const;
  /// Writes the cells back. Unless it `activates`, it passes over those that are inactive.
  void put(std::byte* rows, std::int64_t count, bool activates, runtime::Caller& caller) const;

 private:
  std::vector<Scalar> columns() const;
  Access cells(KernelDraft& draft) const;
  std::vector<Access::Component> scalars(KernelDraft& draft) const;

  std::shared_ptr<Program> program_;
  std::shared_ptr<FieldTree> tree_;
  layout::NodeId node_;
  std::vector<layout::NodeId> places_;
};

}  // namespace ly::driver
