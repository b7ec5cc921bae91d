#include "driver/tape/stores.h"

#include <algorithm>

#include "driver/tape/clearing.h"
#include "support/error.h"

namespace ly::driver {

layout::NodeId top_sparse_node(const FieldTree& tree, layout::NodeId node) {
  layout::NodeId top = -1;
  for (; node != layout::kRoot; node = tree.nodes()[node].parent) {
    using enum layout::NodeKind;
    const layout::NodeKind kind = tree.nodes()[node].kind;
    if (kind == pointer || kind == bitmasked || kind == dynamic) top = node;
  }
  return top;
}

template <class Kind, class... Args>
Kind& Stores::add(Args&&... args) {
  auto made = std::make_unique<Kind>(pool_, std::forward<Args>(args)...);
  Kind& store = *made;
  all_.push_back(std::move(made));
  any_watched_ |= store.is_watched;
  return store;
}

bool Stores::has_own_gradient(const Field& field) const {
  const std::shared_ptr<Field>& gradient = field.whole()->adjoint;
  return options_.uses_own_gradients && gradient && gradient->is_placed();
}

FieldStore& Stores::of(const Field& field, runtime::Caller& caller) {
  if (FieldStore* known = find(field)) return *known;
  const std::shared_ptr<const Field> whole = field.whole();
  whole->require_memory();
  FieldStore& store = *(fields_[whole.get()] = &add<FieldStore>(whole));
  store.has_own_gradient = has_own_gradient(*whole);
  if (whole->views > 0 && !store.is_gradient) watch(store);
  if (store.has_own_gradient && whole->is_ndarray && options_.clears_ndarrays) {
    clear_gradients({whole->adjoint.get()}, caller);
  }
  return store;
}

MemoryStore& Stores::of(Allocation allocation) {
  const std::byte* const begin = allocation.begin;
  const std::byte* const end = begin + allocation.bytes;
  if (MemoryStore* known = find(begin, end)) return *known;
  MemoryStore& store = add<MemoryStore>(std::move(allocation));
  for (auto other = memories_.upper_bound(begin);
       other != memories_.end() && other->second->allocation.begin < end; ++other) {
    store.overlaps_another = other->second->overlaps_another = true;
    if (other->second->is_written) store.is_written = true;
  }
  memories_.emplace(end, &store);
  return store;
}

StructureStore& Stores::of(const std::shared_ptr<FieldTree>& tree, layout::NodeId top) {
  if (StructureStore* known = find(*tree, top)) return *known;
  return *(structures_[{tree.get(), top}] = &add<StructureStore>(program_.lock(), tree, top));
}

MemoryStore& Stores::add_memory(Scalar element, std::int64_t bytes, const std::string& name) {
  const auto buffer = std::make_shared<runtime::Buffer>(bytes);
  return of(
      Allocation{buffer->data(), bytes, element, Allocation::Kind::settled, name, buffer, {}});
}

FieldStore* Stores::find(const Field& field) const {
  const auto known = fields_.find(field.whole().get());
  return known == fields_.end() ? nullptr : known->second;
}

MemoryStore* Stores::find(const std::byte* begin, const std::byte* end) const {
  const auto known = memories_.lower_bound(end);
  return known != memories_.end() && known->second->allocation.begin <= begin ? known->second
                                                                              : nullptr;
}

StructureStore* Stores::find(const FieldTree& tree, layout::NodeId top) const {
  const auto known = structures_.find({&tree, top});
  return known == structures_.end() ? nullptr : known->second;
}

bool Stores::knows(const Field& field) const {
  return find(field) != nullptr ||
         std::ranges::any_of(field.components(), [&](const Field::Component& each) {
           return each.tree && find(*each.tree, top_sparse_node(*each.tree, each.node)) != nullptr;
         });
}

void Stores::watch(Store& field) {
  any_watched_ = field.is_watched = true;
  watched_fields_.push_back(&field);
}

void Stores::vary(Store& store) {
  if (store.is_varied || store.is_gradient) return;
  const auto* memory = dynamic_cast<const MemoryStore*>(&store);
  if (memory != nullptr && memory->allocation.kind == Allocation::Kind::staged_copy) {
    throw Error(ErrorKind::runtime,
                strf("a gradient would pass through {}, which is on a device that kernels do not "
                     "run on; move it, or give it requires_grad=True",
                     store.description()));
  }
  store.is_varied = true;
  if (!store.has_own_gradient) ++generation_;
}

Store& Stores::new_companion(Store& store, int layer, runtime::Caller& caller) {
  if (const auto* own = dynamic_cast<const FieldStore*>(&store)) {
    const std::shared_ptr<Field> shadow = own->field->shadow(layer);
    clear_gradients({shadow.get()}, caller);
    shadow->note_write();
    return of(*shadow, caller);
  }
  const Allocation& own = dynamic_cast<const MemoryStore&>(store).allocation;
  return add_memory(store.element, own.bytes, own.name + ".grad");
}

Store& Stores::gradient_of(Store& store, runtime::Caller& caller) {
  if (store.has_own_gradient) return of(*static_cast<FieldStore&>(store).field->adjoint, caller);
  if (store.shadow == nullptr) {
    store.shadow = &new_companion(store, options_.layer, caller);
    store.shadow->is_gradient = true;
  }
  return *store.shadow;
}

Store& Stores::tangent_of(Store& store, runtime::Caller& caller) {
  if (store.tangent == nullptr) store.tangent = &new_companion(store, tangent_layer(), caller);
  return *store.tangent;
}

void Stores::forget_shadows() {
  for (const auto& store : all_) store->shadow = nullptr;
}

KeptArray Stores::moved(const KeptArray& array, const Store& store, const Store& other) {
  KeptArray result = array;
  result.is_read_only = false;
  result.cuda_device = -1;
  if (const auto* memory = dynamic_cast<const MemoryStore*>(&store)) {
    result.data = static_cast<const MemoryStore&>(other).allocation.begin +
                  (array.data - memory->allocation.begin);
    return result;
  }
  const auto& own = static_cast<const FieldStore&>(store);
  const std::optional<runtime::View>& from = own.field->view();
  const std::optional<runtime::View>& to = static_cast<const FieldStore&>(other).field->view();
  if (to && own.is_same_as(array) && to->shape == from->shape) {
    result.data = to->data;
    std::copy_n(to->strides.begin(), result.strides.size(), result.strides.begin());
  } else if (to && from && to->strides == from->strides && to->shape == from->shape) {
    result.data = to->data + (array.data - from->data);
  } else {
    throw Error(ErrorKind::runtime,
                strf("a kernel took a view of {}, whose gradient lies otherwise; pass the field "
                     "itself, to a ti.template() parameter",
                     store.description()));
  }
  return result;
}

}  // namespace ly::driver
