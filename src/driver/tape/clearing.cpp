#include "driver/tape/clearing.h"

#include <algorithm>
#include <map>
#include <utility>

#include "driver/engine.h"
#include "driver/field_claim.h"
#include "driver/program.h"
#include "driver/tape/cell_kernels.h"
#include "driver/transfer.h"

namespace ly::driver {
namespace {

/// Less than this is cleared in less time than a kernel takes to compile.
constexpr std::int64_t kLeastForKernel = std::int64_t{64} << 10;

runtime::View zeros(Scalar element, layout::Shape shape) {
  static Bits zero = 0;
  layout::Shape strides(shape.size());
  return {reinterpret_cast<std::byte*>(&zero), element, std::move(shape), std::move(strides)};
}

Box written_box(const Field& field) {
  const Field::Writes& writes = field.writes();
  return writes.are_anywhere || writes.are_unseen ? Box::all_of(field.shape()) : *writes.box;
}

/// Fields that lie in one node take one pass over its memory.
void clear_node(const std::vector<const Field*>& fields, runtime::Caller& caller) {
  Box box = written_box(*fields[0]);
  std::int64_t bytes = 0;
  for (const Field* field : fields) {
    box.grow_to_hold(written_box(*field));
    bytes += field->element_bytes();
  }
  const Field::Component& first = fields[0]->components()[0];
  const layout::NodeId node = first.tree->nodes()[first.node].parent;
  const bool is_interleaved =
      std::ssize(first.tree->nodes()[node].children) > std::ssize(fields[0]->components());
  if (is_interleaved && bytes * box.count() >= kLeastForKernel) {
    return clear_box(fields, box, caller);
  }
  for (const Field* field : fields) {
    FieldClaim claim;
    claim.add(*field, /*writes=*/true);
    claim.take();
    const runtime::View part = view_of(*field, written_box(*field));
    runtime::copy(part, zeros(part.element, part.shape), field->program()->engine()->executor(),
                  caller);
  }
}

}  // namespace

runtime::View view_of(const Field& field, const Box& box) {
  runtime::View view = *field.view();
  for (std::size_t k = 0; k < box.rank; ++k) {
    view.data += box.sides[k].begin * view.strides[k];
    view.shape[k] = box.sides[k].end - box.sides[k].begin;
  }
  return view;
}

void clear_gradients(std::vector<const Field*> fields, runtime::Caller& caller) {
  std::erase_if(fields, [](const Field* field) {
    const Field::Writes& writes = field->writes();
    return !field->has_memory() || !(writes.box || writes.are_anywhere || writes.are_unseen);
  });
  std::ranges::sort(fields, {}, [](const Field* field) { return field->components()[0].node; });
  std::map<std::pair<const FieldTree*, layout::NodeId>, std::vector<const Field*>> nodes;
  for (const Field* field : fields) {
    const Field::Component& first = field->components()[0];
    layout::Shape shape = field->shape();
    if (field->view() && first.buffer->mirror() == nullptr && layout::product(shape) != 0) {
      nodes[{first.tree.get(), first.tree->nodes()[first.node].parent}].push_back(field);
      continue;
    }
    if (!field->is_plain()) {
      fill_cells(*field, std::vector<Bits>(field->components().size()), caller);
      continue;
    }
    shape.insert(shape.end(), field->element_shape().begin(), field->element_shape().end());
    write_field(*field, zeros(first.element, std::move(shape)), caller);
  }
  for (const auto& entry : nodes) clear_node(entry.second, caller);
  for (const Field* field : fields) field->writes() = {.are_unseen = field->writes().are_unseen};
}

}  // namespace ly::driver
