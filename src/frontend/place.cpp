#include "frontend/place.h"

#include <algorithm>
#include <functional>

#include "frontend/algebra.h"
#include "frontend/report.h"
#include "frontend/subdomain.h"

namespace ly::frontend {
namespace {

using ir::Value;

/// Does something to one scalar of an array, and returns what it read, if anything.
using ArrayAction = std::function<Value(int array, Scalar element, ir::Values indices)>;

const ir::Array& array_numbered(Emitter& e, int array) {
  return e.kernel().arrays[static_cast<std::size_t>(array)];
}

const ir::Axis& axis_of(Emitter& e, const Access& access, int axis) {
  return array_numbered(e, access.components[0].array).axes[static_cast<std::size_t>(axis)];
}

std::string counted(std::size_t count, std::string_view one, std::string_view many) {
  return strf("{} {}", count, count == 1 ? one : many);
}

[[noreturn]] void reject_index_count(const Container& container, std::size_t given) {
  const auto rank = static_cast<std::size_t>(container.access.rank);
  std::string repair;
  if (given > rank && given == rank + container.access.element_shape.size()) {
    repair = strf("; index the element and then its component, as in {}[{}][j]", container.name,
                  rank == 0 ? "None" : "i");
  } else if (rank == 0) {
    repair = strf("; write {}[None]", container.name);
  } else if (given > 0 && given < rank) {
    std::string indices = "i";
    for (std::size_t axis = 1; axis < rank; ++axis) indices += strf(", {:c}", 'i' + axis);
    repair = strf("; give all of them in one subscript, as in {0}[{1}] and not {0}[i][j]",
                  container.name, indices);
  }
  reject(ErrorKind::index, "'{}' has {} but got {}{}", container.name,
         counted(rank, "axis", "axes"), counted(given, "index", "indices"), repair);
}

ir::Values indices_of(Emitter& e, const Container& container,
                      std::span<const Subscript> subscripts) {
  const Scalar type = container.access.extents;
  ir::Values indices;
  for (const Subscript& subscript : subscripts) {
    if (std::holds_alternative<Slice>(subscript)) {
      reject(ErrorKind::syntax, "'{}' cannot be sliced in a kernel; loop over the indices",
             container.name);
    }
    if (const auto* literal = std::get_if<std::int64_t>(&subscript)) {
      if (*literal < 0 && !container.is_field && !container.clamps) {
        reject(ErrorKind::syntax, "an index cannot be negative in a kernel; count from {}.shape",
               container.name);
      }
      const bool fits = *literal == static_cast<std::int32_t>(*literal);
      indices.push_back(e.ir().integer(fits ? type : Scalar::i64, *literal));
      continue;
    }
    const auto& index = std::get<Tensor>(subscript);
    if (!is_integer(index.type)) {
      reject(ErrorKind::type, "an index must be an integer, but got {}; cast it, as in 'int(i)'",
             describe(index));
    }
    // Narrowing would hide an index that is out of bounds, and that `x[i]` differs for each `i`.
    const Scalar wanted = bit_width(index.type) == 64 ? Scalar::i64 : type;
    for (const Value entry : index.entries) indices.push_back(e.ir().cast(wanted, entry));
  }
  if (std::ssize(indices) != container.access.rank) reject_index_count(container, indices.size());
  return indices;
}

/// The first index of an axis and the last, in the type of `index`.
std::pair<Value, Value> limits(Emitter& e, const Container& container, int axis, Value index) {
  ir::Builder& ir = e.ir();
  const Scalar type = ir.type(index).scalar;
  const Value first = ir.cast(type, container.first(e, axis)[0]);
  const Value extent = ir.cast(type, container.extent(e, axis)[0]);
  return {first, ir.add(first, ir.sub(extent, ir.integer(type, 1)))};
}

Value entry_number(ir::Builder& ir, int cols, Position position) {
  if (cols == 1) return position.row;
  return ir.add(ir.mul(position.row, ir.i32(cols)), position.col);
}

const Access::Component* known_component(Emitter& e, const Container& container,
                                         Position position) {
  const auto row = e.kernel().integer(position.row);
  const auto col = e.kernel().integer(position.col);
  if (!row || !col) return nullptr;
  const Shape shape = container.element_shape();
  const auto k = std::clamp<std::int64_t>(*row * shape.cols + *col, 0, shape.size() - 1);
  return &container.access.components[static_cast<std::size_t>(k)];
}

Value act_on(Emitter& e, const Place& place, const Access::Component& component,
             const ArrayAction& action) {
  ir::Values indices = place.indices;
  for (const std::int64_t index : component.trailing) indices.push_back(e.ir().i32(index));
  return action(component.array, array_numbered(e, component.array).element, std::move(indices));
}

/// Acts only if `condition` holds. Otherwise what it would have read is `fallback`.
Value guarded(Emitter& e, Value condition, Value fallback, const std::function<Value()>& action) {
  const auto as_yields = [](Value v) { return v ? ir::Values{v} : ir::Values{}; };
  const ir::Values results = e.ir().if_(
      condition, [&] { return as_yields(action()); }, [&] { return as_yields(fallback); });
  return results.empty() ? Value{} : results[0];
}

/// Applies `action` to one entry of an element. `fallback` is as for `guarded`.
Value on_entry(Emitter& e, const Place& place, Position position, Value fallback,
               const ArrayAction& action) {
  const Container& container = *place.container;
  const Access& access = container.access;
  if (const auto* component = known_component(e, container, position)) {
    return act_on(e, place, *component, action);
  }
  if (access.is_one_array) {
    ir::Values indices = place.indices;
    indices.push_back(position.row);
    if (access.element_shape.size() == 2) indices.push_back(position.col);
    return action(access.components[0].array, access.element, std::move(indices));
  }
  const Value number = entry_number(e.ir(), container.element_shape().cols, position);
  Value result = fallback;
  std::int64_t k = 0;
  for (const Access::Component& component : access.components) {
    result = guarded(e, e.ir().eq(number, e.ir().i32(k++)), result,
                     [&] { return act_on(e, place, component, action); });
  }
  return result;
}

/// Acts on a place only if the indices of its entries are in range. Otherwise all that `action`
/// would have given is 0. Those of an element are left to `passes::guard_accesses`.
Tensor if_in_bounds(Emitter& e, Place place, bool writes,
                    const std::function<Tensor(const Place&)>& action) {
  ir::Builder& ir = e.ir();
  const Value in_bounds = check_bounds(e, place.entries, writes);
  place.entries.checks.clear();
  e.open(Emitter::RegionKind::branch);
  Tensor result = action(place);
  ir::Block inside = e.close(result.entries);
  ir::Block outside{.yields = ir::Values(result.entries.size(), ir.integer(place.type, 0))};
  result.entries = ir.if_(in_bounds, std::move(inside), std::move(outside));
  return result;
}

void write_if_in_bounds(Emitter& e, const Place& place,
                        const std::function<void(const Place&)>& write) {
  if_in_bounds(e, place, /*writes=*/true, [&](const Place& inside) {
    write(inside);
    return Tensor{};
  });
}

void check_assignment(Emitter& e, const Place& place, const Tensor& value) {
  const bool is_one_entry = value.shape.size() == 1 && place.shape().rank == 0;
  if (!value.is_scalar() && !is_one_entry && value.shape != place.shape()) {
    reject(ErrorKind::type, "cannot assign {} to {}{}", describe(value),
           describe(place.type, place.shape()),
           place.shape().rank == 0 ? "; take one entry or its norm(), or give the target that "
                                     "shape, as with ti.Vector.field or ti.Vector.zero"
                                   : "");
  }
  const auto survives = [&](Value entry) {
    const bool is_known = e.ir()[entry].op == ir::Op::constant;
    return is_known && e.ir().cast(value.type, e.ir().cast(place.type, entry)) == entry;
  };
  if (promote(place.type, value.type) != place.type &&
      !std::ranges::all_of(value.entries, survives)) {
    const bool drops_fraction = is_float(value.type) && !is_float(place.type);
    e.warn(strf("storing {} into {} may lose precision{}", name_of(value.type), name_of(place.type),
                drops_fraction ? "; a variable keeps the type of its first value, so start it at "
                                 "0.0 and not 0, or cut the fraction with int(...)"
                               : ""));
  }
}

Combine combine_for(Binary op, Scalar type) {
  switch (op) {
    case Binary::add:
    case Binary::sub: return Combine::add;
    case Binary::mul: return Combine::mul;
    case Binary::min: return is_float(type) ? Combine::minimum : Combine::min;
    case Binary::max: return is_float(type) ? Combine::maximum : Combine::max;
    case Binary::bit_and: return Combine::bit_and;
    case Binary::bit_or: return Combine::bit_or;
    case Binary::bit_xor: return Combine::bit_xor;
    default: LY_BUG("'{}' has no atomic form", spelling(op));
  }
}

/// The number of the block that holds an element of a sparse array, or 0, as an i64.
Value block_of(Emitter& e, const ir::Array& array, const ir::Values& indices) {
  ir::Builder& ir = e.ir();
  const auto level = [&](int number) {
    return e.kernel().levels[static_cast<std::size_t>(number)];
  };
  int pool = array.level;
  while (level(pool).kind != ir::Level::Kind::pointer) pool = level(pool).parent;
  ir::Array blocks = array_numbered(e, level(pool).cells);
  blocks.level = pool;
  blocks.role = ir::Role::activity;
  ir::Values cell;
  for (unsigned k = 0, axes = array.axis_set; axes != 0; axes &= axes - 1, ++k) {
    if ((blocks.axis_set & axes & -axes) == 0) continue;
    Value position = ir.sub(ir.cast(Scalar::i32, indices[k]), ir.i32(array.axes[k].first));
    for (const ir::Digit& digit : std::span(array.axes[k].digits).subspan(1)) {
      position = ir.div(position, ir.i32(digit.size));
    }
    cell.push_back(position);
  }
  return ir.cast(Scalar::i64, ir.load(e.kernel().add_array(std::move(blocks)), std::move(cell)));
}

Value newest(Emitter& e) { return {static_cast<std::uint32_t>(e.kernel().insts.size() - 1)}; }

Value make_indivisible(Emitter& e, Value access) {
  e.kernel()[access].flags |= ir::Indivisible;
  return access;
}

Value bits_of(ir::Builder& ir, Value v) {
  const Scalar type = ir.type(v).scalar;
  return is_float(type) ? ir.bitcast(integer_type(bit_width(type), false), v) : v;
}

Position position_of(const Place& place, int k) {
  return place.entries.positions[static_cast<std::size_t>(k)];
}

}  // namespace

Shape Container::element_shape() const {
  const auto& sizes = access.element_shape;
  const auto size = [&](std::size_t axis) {
    return axis < sizes.size() ? static_cast<int>(sizes[axis]) : 1;
  };
  return {static_cast<int>(sizes.size()), size(0), size(1)};
}

Tensor Container::first(Emitter& e, int axis) const {
  if (subdomain) return filled(e, access.extents, {}, subdomain->axis(axis).begin);
  return filled(e, access.extents, {}, axis_of(e, access, axis).first);
}

Tensor Container::extent(Emitter& e, int axis) const {
  if (subdomain) return filled(e, access.extents, {}, subdomain->axis(axis).owned());
  const Value extent = e.ir().quantity(access.extents, axis_of(e, access, axis).extent);
  return Tensor::scalar(access.extents, extent);
}

Place declare(Emitter& e, Scalar type, Shape shape) {
  return {.type = type,
          .entries = Selection::all(e, shape),
          .variable = shape.size() > 0 ? &e.add_variable(type, shape) : nullptr};
}

Place declare(Emitter& e, const Tensor& initial) {
  Place place = declare(e, initial.type, initial.shape);
  for (int k = 0; k < initial.shape.size(); ++k) e.set(*place.variable, e.ir().i32(k), initial[k]);
  return place;
}

Place element(Emitter& e, std::shared_ptr<const Container> container,
              std::span<const Subscript> subscripts) {
  ir::Builder& ir = e.ir();
  Place place{.type = container->access.element,
              .entries = Selection::all(e, container->element_shape()),
              .indices = indices_of(e, *container, subscripts)};
  for (int axis = 0; container->clamps && axis < container->access.rank; ++axis) {
    Value& index = place.indices[static_cast<std::size_t>(axis)];
    const auto [first, last] = limits(e, *container, axis, index);
    index = ir.min(ir.max(index, first), last);
  }
  place.container = std::move(container);
  return place;
}

Place narrow(Emitter& e, const Place& place, Selection selection) {
  if (!place.is_whole) {
    const auto coordinate = [&](Value Position::* which) {
      return tabulate(Scalar::i32, place.shape(),
                      [&](int k) { return position_of(place, k).*which; });
    };
    const Tensor rows = coordinate(&Position::row);
    const Tensor cols = coordinate(&Position::col);
    for (Position& at : selection.positions) at = {pick(e, rows, at), pick(e, cols, at)};
  }
  const std::vector<IndexCheck>& outer = place.entries.checks;
  selection.checks.insert(selection.checks.begin(), outer.begin(), outer.end());
  Place part{place.type,     std::move(selection), false,
             place.variable, place.container,      place.indices};
  if (part.container && part.shape().rank == 0) {  // Components may differ in type.
    if (const auto* component = known_component(e, *part.container, position_of(part, 0))) {
      part.type = array_numbered(e, component->array).element;
    }
  }
  return part;
}

Tensor load(Emitter& e, const Place& place) {
  ir::Builder& ir = e.ir();
  if (place.container && !place.entries.checks.empty()) {
    return if_in_bounds(e, place, /*writes=*/false, [&](const Place& at) { return load(e, at); });
  }
  const Value in_bounds = check_bounds(e, place.entries, /*writes=*/false);
  return tabulate(place.type, place.shape(), [&](int k) {
    const Position position = position_of(place, k);
    if (place.variable != nullptr) {
      const Value entry = e.get(*place.variable, entry_number(ir, place.variable->cols, position));
      return place.entries.checks.empty() ? entry
                                          : ir.select(in_bounds, entry, ir.integer(place.type, 0));
    }
    return on_entry(e, place, position, ir.integer(place.type, 0),
                    [&](int array, Scalar /*element*/, ir::Values indices) {
                      return ir.cast(place.type, ir.load(array, std::move(indices)));
                    });
  });
}

void store(Emitter& e, const Place& place, const Tensor& value) {
  if (!place.entries.checks.empty()) {
    return write_if_in_bounds(e, place, [&](const Place& at) { store(e, at, value); });
  }
  check_assignment(e, place, value);
  ir::Builder& ir = e.ir();
  for (int k = 0; k < place.shape().size(); ++k) {
    const Position position = position_of(place, k);
    if (place.variable != nullptr) {
      const Value number = entry_number(ir, place.variable->cols, position);
      e.set(*place.variable, number, ir.cast(place.type, value[k]));
      continue;
    }
    on_entry(e, place, position, {}, [&](int array, Scalar element, ir::Values indices) {
      ir.store(array, std::move(indices), ir.cast(element, value[k]));
      return Value{};
    });
  }
}

Tensor atomic(Emitter& e, Binary op, const Place& place, const Tensor& value) {
  if (!place.entries.checks.empty()) {
    const auto combine = [&](const Place& at) { return atomic(e, op, at, value); };
    return if_in_bounds(e, place, /*writes=*/true, combine);
  }
  const Combine combine = combine_for(op, place.type);
  if (is_bitwise(combine) && (is_float(place.type) || is_float(value.type))) {
    reject(ErrorKind::type, "'{}' needs integers, but got {} and {}", spelling(op),
           name_of(place.type), name_of(value.type));
  }
  check_assignment(e, place, value);
  ir::Builder& ir = e.ir();
  return tabulate(place.type, place.shape(), [&](int k) {
    const auto operand = [&](Scalar type) {
      const Value converted = ir.cast(type, value[k]);
      return op == Binary::sub ? ir.unary(ir::Op::neg, converted) : converted;
    };
    const Position position = position_of(place, k);
    Value old;
    if (place.variable != nullptr) {
      const Value number = entry_number(ir, place.variable->cols, position);
      old = e.update(combine, *place.variable, number, operand(place.type));
    } else {
      old = on_entry(e, place, position, ir.integer(place.type, 0),
                     [&](int array, Scalar element, ir::Values indices) {
                       const Value read = ir.atomic(combine_for(op, element), array,
                                                    std::move(indices), operand(element));
                       return ir.cast(place.type, read);
                     });
    }
    if (combine <= Combine::mul) check_overflow(e, op, old, ir.cast(place.type, value[k]));
    return old;
  });
}

void update(Emitter& e, Binary op, const Place& place, const Tensor& value) {
  if (!place.entries.checks.empty()) {
    return write_if_in_bounds(e, place, [&](const Place& at) { update(e, op, at, value); });
  }
  if (is_private(e, place)) return store(e, place, binary(e, op, load(e, place), value));
  ir::Builder& ir = e.ir();
  const Shape shape = broadcast(spelling(op), place.shape(), value.shape);
  const auto read = [&](int array, Scalar /*element*/, const ir::Values& indices) {
    return make_indivisible(e, ir.load(array, indices));
  };
  // An element moves as a whole only if all its loads come first, but each must share a block with
  // its store.
  ir::Values loaded;
  if (place.is_whole && place.container) {
    for (const Position& at : place.entries.positions)
      loaded.push_back(on_entry(e, place, at, {}, read));
  }
  for (int k = 0; k < place.shape().size(); ++k) {
    const auto updated = [&](Value before, Scalar stored) {
      const Tensor entry = Tensor::scalar(place.type, ir.cast(place.type, before));
      const Tensor after = binary(e, op, entry, Tensor::scalar(value.type, value[k]));
      if (k == 0)
        check_assignment(e, place, tabulate(after.type, shape, [&](int) { return after[0]; }));
      return ir.cast(stored, after[0]);
    };
    const Position position = position_of(place, k);
    if (place.variable != nullptr) {
      const Value number = entry_number(ir, place.variable->cols, position);
      e.set(*place.variable, number,
            updated(make_indivisible(e, e.get(*place.variable, number)), place.type));
      make_indivisible(e, newest(e));
      continue;
    }
    on_entry(e, place, position, {}, [&](int array, Scalar element, const ir::Values& indices) {
      ir.store(array, indices,
               updated(loaded.empty() ? read(array, element, indices)
                                      : loaded[static_cast<std::size_t>(k)],
                       element));
      make_indivisible(e, newest(e));
      return Value{};
    });
  }
}

void update_by_product(Emitter& e, const Place& place, const Tensor& factor) {
  finish_update(e, place, matmul(e, load(e, place), factor));
}

Tensor exchange(Emitter& e, const Place& place, const Tensor& value,
                const std::optional<Tensor>& expected) {
  if (!place.entries.checks.empty()) {
    const auto swap = [&](const Place& at) { return exchange(e, at, value, expected); };
    return if_in_bounds(e, place, /*writes=*/true, swap);
  }
  check_assignment(e, place, value);
  if (expected) check_assignment(e, place, *expected);
  ir::Builder& ir = e.ir();
  return tabulate(place.type, place.shape(), [&](int k) {
    const auto swap = [&](Scalar type, const std::function<Value()>& read,
                          const std::function<void(Value)>& write) {
      const Value desired = ir.cast(type, value[k]);
      const Value wanted = expected ? bits_of(ir, ir.cast(type, (*expected)[k])) : Value{};
      const Value old = read();
      write(wanted ? ir.select(ir.eq(bits_of(ir, old), wanted), desired, old) : desired);
      if (!is_private(e, place)) {
        make_indivisible(e, old);
        make_indivisible(e, newest(e));
      }
      return ir.cast(place.type, old);
    };
    const Position position = position_of(place, k);
    if (place.variable != nullptr) {
      const Value number = entry_number(ir, place.variable->cols, position);
      return swap(
          place.type, [&] { return e.get(*place.variable, number); },
          [&](Value after) { e.set(*place.variable, number, after); });
    }
    return on_entry(e, place, position, ir.integer(place.type, 0),
                    [&](int array, Scalar element, const ir::Values& indices) {
                      return swap(
                          element, [&] { return ir.load(array, indices); },
                          [&](Value after) { ir.store(array, indices, after); });
                    });
  });
}

void finish_update(Emitter& e, const Place& place, const Tensor& value) {
  const Value before = newest(e);
  store(e, place, value);
  for (Value v = newest(e); v > before && !is_private(e, place); --v.id) {
    if (has(e.ir()[v].op, ir::Writes)) make_indivisible(e, v);
  }
}

bool is_private(Emitter& e, const Place& place) {
  return place.variable != nullptr && !e.is_shared(*place.variable);
}

Tensor address_of(Emitter& e, const Place& place) {
  ir::Builder& ir = e.ir();
  const auto locate = [&](int number, Scalar element, const ir::Values& indices) {
    const ir::Array array = array_numbered(e, number);
    if (!array.bits.empty()) reject(ErrorKind::type, "a quantised element has no address");
    Value offset = ir.i64(array.offset);
    if (array.block_stride != 0) {
      offset = ir.add(offset, ir.mul(block_of(e, array, indices), ir.i64(array.block_stride)));
    }
    for (std::size_t a = 0; a < indices.size(); ++a) {
      const ir::Axis& axis = array.axes[a];
      Value rest = ir.sub(ir.cast(Scalar::i64, indices[a]), ir.i64(axis.first));
      for (std::size_t d = axis.digits.size(); d-- > 0;) {
        const Value size = ir.i64(axis.digits[d].size);
        const Value digit = d == 0 ? rest : ir.binary(ir::Op::rem, rest, size);
        offset = ir.add(offset, ir.mul(digit, ir.quantity(Scalar::i64, axis.digits[d].stride)));
        if (d > 0) rest = ir.div(rest, size);
      }
    }
    const Value bytes = ir.cast(Scalar::u64, ir.mul(offset, ir.i64(byte_size(element))));
    return ir.add(ir.arg(Scalar::u64, array.slot), bytes);
  };
  Place held = place;
  if (const auto& subdomain = place.container->subdomain) {
    for (std::size_t k = 0; k < subdomain->axes.size(); ++k) {
      held.indices[k] = subdomain->axes[k].held_index(ir, place.indices[k]);
    }
  }
  const Value none = ir.integer(Scalar::u64, 0);
  return Tensor::scalar(Scalar::u64, on_entry(e, held, position_of(place, 0), none, locate));
}

}  // namespace ly::frontend
