#include "autodiff/place.h"

#include <cstddef>
#include <utility>

#include "autodiff/prepare.h"
#include "ir/views.h"

namespace ly::autodiff {

using namespace ir;

Place::Place(Builder& b, const Inst& access) : b_(b) {
  if (is_variable_access(access)) {
    variable_ = VariableAccess{access}.variable();
    indices_ = {VariableAccess{access}.index()};
  } else {
    array_ = static_cast<int>(access.imm);
    indices_ = to_values(ElementAccess{access}.indices());
  }
}

Place Place::in(const Companion& companion) const {
  Place other = *this;
  other.companion_ = &companion;
  return other;
}

Place Place::in(Value variable) const {
  Place other = *this;
  other.variable_ = variable;
  return other;
}

Value Place::reach_part(const Companion::Part& part, Values indices, Op op, Combine combine,
                        Value value) const {
  for (const std::int64_t index : part.trailing) indices.push_back(b_.i32(index));
  const Scalar own = b_.kernel().arrays[static_cast<std::size_t>(array_)].element;
  if (op == Op::load) return b_.cast(own, b_.load(part.array, std::move(indices)));
  value = b_.cast(b_.kernel().arrays[static_cast<std::size_t>(part.array)].element, value);
  if (op == Op::atomic) {
    return b_.cast(own, b_.atomic(combine, part.array, std::move(indices), value));
  }
  b_.store(part.array, std::move(indices), value);
  return b_.undef(own);
}

Value Place::reach(Op op, Combine combine, Value value) const {
  if (variable_) {
    if (op == Op::load) return b_.get(variable_, indices_[0]);
    if (op == Op::atomic) return b_.update(combine, variable_, indices_[0], value);
    b_.set(variable_, indices_[0], value);
    return {};
  }
  if (companion_ == nullptr) return reach_part({array_, {}}, indices_, op, combine, value);
  const auto& parts = companion_->parts;
  if (parts.size() == 1) return reach_part(parts[0], indices_, op, combine, value);

  // The components lie together in the array, but apart in its companion.
  const Array& array = b_.kernel().arrays[static_cast<std::size_t>(array_)];
  const std::size_t rank = array.axes.size() - static_cast<std::size_t>(array.element_axes);
  Value component = b_.i32(0);
  for (std::size_t axis = rank; axis < array.axes.size(); ++axis) {
    component = b_.add(b_.mul(component, b_.i32(array.axes[axis].extent.value)),
                       b_.cast(Scalar::i32, indices_[axis]));
  }
  const Values element(indices_.begin(), indices_.begin() + static_cast<std::ptrdiff_t>(rank));
  Values result = {b_.real(array.element, 0)};
  for (std::size_t k = 0; k < parts.size(); ++k) {
    result = b_.if_(
        b_.eq(component, b_.i32(static_cast<std::int64_t>(k))),
        [&] { return Values{reach_part(parts[k], element, op, combine, value)}; },
        [&] { return result; });
  }
  return result[0];
}

}  // namespace ly::autodiff
