#include "driver/tape/store.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <ranges>
#include <utility>

#include "driver/built_in_kernels.h"
#include "driver/engine.h"
#include "driver/field_claim.h"
#include "driver/program.h"
#include "driver/tape/clearing.h"
#include "support/error.h"

namespace ly::driver {
namespace {

Scalar unit_of(const Allocation& allocation) {
  const auto bits = std::bit_cast<std::int64_t>(allocation.begin) | allocation.bytes;
  return bits % byte_size(allocation.element) == 0 ? allocation.element : Scalar::u8;
}

}  // namespace

std::span<std::byte> Saved::bytes() const {
  const auto& [block, count] = pieces[0];
  if (dynamic_cast<const FieldStore*>(store) != nullptr) block->fetch(block->data(), count);
  return {block->data(), static_cast<std::size_t>(count)};
}

KeptArray::KeptArray(const ArrayArgument& argument)
    : data(argument.data),
      shape(argument.shape.begin(), argument.shape.end()),
      strides(argument.strides.begin(), argument.strides.end()),
      is_read_only(argument.is_read_only),
      cuda_device(argument.cuda_device),
      is_ndarray(argument.is_ndarray) {}

ArrayArgument KeptArray::argument() const {
  return {data, shape, strides, is_read_only, cuda_device, is_ndarray};
}

FieldStore::FieldStore(Pool& pool, std::shared_ptr<const Field> field)
    : Store(pool, field->shape(), field->components()[0].element),
      field(std::move(field)),
      element_bytes_(packed_bytes(*this->field)) {
  is_gradient = this->field->holds_derivative;
}

void FieldStore::copy(const Box& box, std::byte* packed, Toward toward,
                      runtime::Caller& caller) const {
  field->require_memory();
  if (!field->view() || field->components()[0].buffer->mirror() != nullptr) {
    return copy_box(*field, box, packed, toward, caller);
  }
  const runtime::View own = view_of(*field, box);
  const runtime::View other = runtime::packed_view(packed, own.element, own.shape);
  const bool writes = toward == Toward::field;
  const FieldClaim claim(*field, writes, other);
  runtime::copy(writes ? own : other, writes ? other : own, field->program()->engine()->executor(),
                caller);
}

Saved FieldStore::save(const Box& box, runtime::Caller& caller) {
  Saved saved{this, box, {{pool_.take(bytes_of(box)), bytes_of(box)}}};
  copy(box, saved.pieces[0].block->data(), Toward::copy, caller);
  return saved;
}

void FieldStore::restore(const Saved& saved, runtime::Caller& caller) {
  copy(saved.box, saved.pieces[0].block->data(), Toward::field, caller);
}

bool FieldStore::holds(const Saved& saved, runtime::Caller& caller) {
  if (saved.pieces[0].block->mirror() != nullptr) return false;
  const Saved now = save(saved.box, caller);
  return std::memcmp(now.bytes().data(), saved.bytes().data(), now.bytes().size()) == 0;
}

bool FieldStore::is_same_as(const KeptArray& array) const {
  const std::optional<runtime::View>& view = field->view();
  if (!view || view->data != array.data || array.strides.size() < whole.rank ||
      array.strides.size() > view->shape.size()) {
    return false;
  }
  for (std::size_t k = 0; k < array.strides.size(); ++k) {
    if (array.shape[k] != view->shape[k]) return false;
    if (array.shape[k] > 1 && array.strides[k] != view->strides[k]) return false;
  }
  return true;
}

MemoryStore::MemoryStore(Pool& pool, Allocation allocation)
    : Store(pool, {allocation.bytes / byte_size(unit_of(allocation))}, unit_of(allocation)),
      allocation(std::move(allocation)) {
  is_watched = this->allocation.kind == Allocation::Kind::changeable;
}

std::byte* MemoryStore::address_of(const Box& box) const {
  return allocation.begin + box.sides[0].begin * byte_size(element);
}

Box MemoryStore::box_of(const std::byte* begin, const std::byte* end) const {
  const std::int64_t unit = byte_size(element);
  Box box;
  box.rank = 1;
  box.sides[0] = {(begin - allocation.begin) / unit, (end - allocation.begin + unit - 1) / unit};
  return box;
}

Saved MemoryStore::save(const Box& box, runtime::Caller&) {
  if (allocation.kind == Allocation::Kind::on_device) {
    throw Error(ErrorKind::runtime,
                strf("this overwrites {}, which the gradient needs, and a tape cannot save another "
                     "library's memory on a GPU; write to a new array, or use a ti.ndarray",
                     description()));
  }
  Saved saved{this, box, {{pool_.take(bytes_of(box)), bytes_of(box)}}};
  std::memcpy(saved.bytes().data(), address_of(box), saved.bytes().size());
  return saved;
}

void MemoryStore::restore(const Saved& saved, runtime::Caller&) {
  std::memcpy(address_of(saved.box), saved.bytes().data(), saved.bytes().size());
}

bool MemoryStore::holds(const Saved& saved, runtime::Caller&) {
  return std::memcmp(address_of(saved.box), saved.bytes().data(), saved.bytes().size()) == 0;
}

StructureStore::StructureStore(Pool& pool, std::shared_ptr<Program> program,
                               std::shared_ptr<FieldTree> tree, layout::NodeId top)
    : Store(pool, {}, Scalar::u8), program_(std::move(program)), tree_(std::move(tree)), top_(top) {
  const layout::Tree& nodes = tree_->nodes();
  for (layout::NodeId node = top; node < nodes.size(); ++node) {
    if (!nodes.is_under(node, top)) continue;
    std::vector<layout::NodeId> values;
    std::vector<layout::NodeId> gradients;
    for (const layout::NodeId child : nodes[node].children) {
      const auto [field, component] = tree_->field_at(child);
      if (!field) continue;
      (field->holds_derivative ? gradients : values).push_back(child);
      auto& kept = field->holds_derivative ? gradient_fields_ : fields;
      if (std::ranges::count(kept, field) == 0) kept.push_back(field);
    }
    // Writing a value activates its cell. A cell that holds none is listed for its own sake.
    const layout::NodeKind kind = nodes[node].kind;
    if (!values.empty() || kind == layout::NodeKind::pointer ||
        kind == layout::NodeKind::bitmasked) {
      values_.push_back({{program_, tree_, node, std::move(values)}});
    }
    if (!gradients.empty()) gradients_.push_back({{program_, tree_, node, std::move(gradients)}});
  }
  is_gradient = fields.empty() && !gradient_fields_.empty();
}

std::int64_t StructureStore::bytes_of(const Box&) const {
  std::int64_t bytes = 0;
  for (const auto& [lister, count] : values_) bytes += count * lister.row_bytes();
  return bytes;
}

std::vector<Saved::Piece> StructureStore::list(std::vector<Column>& columns,
                                               runtime::Caller& caller) {
  std::vector<Saved::Piece> lists;
  for (auto& [lister, count] : columns) {
    Block rows;
    for (std::int64_t room = -1; count > room || room > 2 * count + 64;) {
      room = count + count / 8 + 16;
      rows = pool_.take(room * lister.row_bytes());
      count = lister.list(rows->data(), room, caller);
    }
    lists.push_back({std::move(rows), count});
  }
  return lists;
}

Saved StructureStore::save(const Box& box, runtime::Caller& caller) {
  return {this, box, list(values_, caller)};
}

std::vector<Saved::Piece> StructureStore::list_gradients(runtime::Caller& caller) {
  return list(gradients_, caller);
}

void StructureStore::put_gradients(const std::vector<Saved::Piece>& lists,
                                   runtime::Caller& caller) const {
  for (std::size_t k = 0; const auto& [rows, count] : lists) {
    gradients_[k++].lister.put(rows->data(), count, /*activates=*/false, caller);
  }
}

void StructureStore::deactivate(layout::NodeId node, runtime::Caller& caller) const {
  deactivate_all(*program_, *tree_, node, caller);
}

void StructureStore::restore(const Saved& saved, runtime::Caller& caller) {
  const std::vector<Saved::Piece> gradients = list_gradients(caller);
  deactivate(top_, caller);
  for (std::size_t k = 0; const auto& [rows, count] : saved.pieces) {
    values_[k++].lister.put(rows->data(), count, /*activates=*/true, caller);
  }
  put_gradients(gradients, caller);
}

bool Checkpoint::is_new(Store& store, const Box& box) {
  Regions& covered = covered_.try_emplace(&store, Regions::Errs::toward_fewer).first->second;
  if (covered.covers(box)) return false;
  covered.add(box);
  return true;
}

void Checkpoint::keep(Store& store, const Box& box, runtime::Caller& caller) {
  if (store.is_gradient || !is_new(store, box)) return;
  saves_.push_back(store.save(box, caller));
  bytes_ += store.bytes_of(box);
}

// Where saves overlap, the earliest counts.
void Checkpoint::restore(runtime::Caller& caller) const {
  for (const Saved& saved : saves_ | std::views::reverse) saved.store->restore(saved, caller);
}

void Checkpoint::absorb(Checkpoint later) {
  for (Saved& saved : later.saves_) {
    if (!is_new(*saved.store, saved.box)) continue;
    bytes_ += saved.store->bytes_of(saved.box);
    saves_.push_back(std::move(saved));
  }
}

}  // namespace ly::driver
