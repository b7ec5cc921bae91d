#pragma once

// What can be assigned: variables, elements of fields and arrays, and parts of either.

#include <memory>
#include <optional>
#include <span>
#include <string>

#include "frontend/access.h"
#include "frontend/arithmetic.h"
#include "frontend/selection.h"

namespace ly::frontend {

struct Subdomain;

/// A field or an array argument, as a kernel sees it.
struct Container {
  Access access;
  std::string name;
  bool is_field = false;  ///< It may have an offset, and so negative indices.
  bool clamps = false;    ///< An index out of range stands for the nearest one in range.
  std::shared_ptr<const Subdomain> subdomain{};  ///< Of a field that is split over processes.

  Shape element_shape() const;
  /// The lowest index on an axis, and the number of indices. Of a subdomain, the owned ones.
  Tensor first(Emitter& e, int axis) const;
  Tensor extent(Emitter& e, int axis) const;
};

/// Some entries of a variable, or of one element of a container.
struct Place {
  Scalar type = Scalar::none;
  Selection entries;
  bool is_whole = true;  ///< `entries` are all that there are, in order.
  Variable* variable = nullptr;
  std::shared_ptr<const Container> container{};
  ir::Values indices{};

  Shape shape() const { return entries.shape; }
};

/// A new variable that holds nothing yet.
Place declare(Emitter& e, Scalar type, Shape shape);
/// A new variable of the value's own type.
Place declare(Emitter& e, const Tensor& initial);

/// The entries of an index that is a vector count one by one.
Place element(Emitter& e, std::shared_ptr<const Container> container,
              std::span<const Subscript> subscripts);
/// The part of a place that `selection`, made for its shape, chooses.
Place narrow(Emitter& e, const Place& place, Selection selection);

Tensor load(Emitter& e, const Place& place);
/// Converts to the place's type, with a warning if that may lose something. A scalar fills it.
void store(Emitter& e, const Place& place, const Tensor& value);
/// `place = place op value` for each entry, at once. Converts `value` first; gives the old value.
Tensor atomic(Emitter& e, Binary op, const Place& place, const Tensor& value);
/// `place = place op value` for any operator, in the type that it promotes to. No update by another
/// iteration is lost.
void update(Emitter& e, Binary op, const Place& place, const Tensor& value);
/// The same for `place = place @ factor`.
void update_by_product(Emitter& e, const Place& place, const Tensor& factor);
/// Stores the outcome of an update that has no atomic form, and that no other may come between.
void finish_update(Emitter& e, const Place& place, const Tensor& value);
/// Stores each entry of `value` at once, and gives the old one. With `expected`, only where the
/// place has those bits.
Tensor exchange(Emitter& e, const Place& place, const Tensor& value,
                const std::optional<Tensor>& expected = std::nullopt);
/// Whether the place is a variable that no other iteration reaches.
bool is_private(Emitter& e, const Place& place);
/// The address of the first entry of an element, as a u64.
Tensor address_of(Emitter& e, const Place& place);

}  // namespace ly::frontend
