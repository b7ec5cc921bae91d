#include "frontend/texture.h"

#include <algorithm>
#include <cmath>
#include <string_view>
#include <vector>

#include "math/term.h"

namespace ly::frontend {
namespace {

using ir::Op;
using math::Term;
using math::Terms;

constexpr int kChannels = 4;
constexpr int kAlpha = 3;

/// These two ignore a NaN, so they give an index that is in range whatever the coordinate.
Term no_less(Term x, const math::Operand& limit) { return apply(Op::max, x, limit); }
Term no_more(Term x, const math::Operand& limit) { return apply(Op::min, x, limit); }
Term fraction(Term x) { return x - apply(Op::floor, x); }

Term from_srgb(Term x) {
  return select(x <= 0.04045, x / 12.92, apply(Op::pow, (x + 0.055) / 1.055, 2.4));
}

Term to_srgb(Term x) {
  return select(x <= 0.0031308, x * 12.92, 1.055 * apply(Op::pow, x, 1 / 2.4) - 0.055);
}

/// The two texels of an axis that a coordinate lies between, and the share of the second.
struct Neighbours {
  Term first, second, share;
};

class Accessor {
 public:
  Accessor(Emitter& e, const Texture& texture)
      : e_(e), context_{e.ir()}, texture_(texture), access_(texture.texels->access) {}

  Tensor load(const Tensor& index, const Tensor& level) const {
    if (!level.is_scalar()) {
      reject(ErrorKind::type, "the level of a texture is a scalar, not {}", describe(level));
    }
    Terms position = indices(index);
    Term is_inside = equal(term(level[0]), 0);
    for (int axis = 0; axis < access_.rank; ++axis) {
      const Term nearest = within(position[axis], axis);
      is_inside = is_inside & equal(nearest, position[axis]);
      position[axis] = nearest;
    }
    const Scalar type =
        is_plain_integer() ? integer_type(32, is_signed_integer(access_.element)) : Scalar::f32;
    Terms colour = completed(texel(position, type));
    for (Term& channel : colour) channel = select(is_inside, channel, 0);
    return {type, Shape::vector(kChannels), values_of(colour)};
  }

  void store(const Tensor& index, const Tensor& colour) const {
    const Place place = place_at(indices(index));
    const int channels = place.shape().rows;
    if (colour.shape.rank == 2 ||
        (colour.shape != Shape::vector(kChannels) && colour.shape.size() != channels)) {
      reject(ErrorKind::type, "'{}' stores a vector of 4, but got {}", texture_.texels->name,
             describe(colour));
    }
    frontend::store(e_, place, tabulate(place.type, place.shape(), [&](int k) {
                      return encoded(term(colour[k]), k).to(place.type).value();
                    }));
  }

  Tensor sample(const Tensor& coordinates) const {
    require_one_for_each_axis("coordinate", coordinates);
    std::vector<Neighbours> axes;
    axes.reserve(access_.rank);
    for (int axis = 0; axis < access_.rank; ++axis) {
      axes.push_back(neighbours(term(coordinates[axis]).to(Scalar::f32), axis));
    }
    return {Scalar::f32, Shape::vector(kChannels), values_of(completed(blend(axes, {})))};
  }

 private:
  Term term(ir::Value value) const { return {context_, value}; }
  Term extent(int axis) const { return term(texture_.texels->extent(e_, axis)[0]); }
  double white() const { return std::ldexp(1, bit_width(access_.element)) - 1; }
  bool is_plain_integer() const {
    return texture_.encoding == Encoding::plain && is_integer(access_.element);
  }

  void require_one_for_each_axis(std::string_view what, const Tensor& given) const {
    if (given.shape.rank < 2 && given.shape.size() == access_.rank) return;
    reject(ErrorKind::type, "'{}' takes a vector of {}, with one {} for each axis, but got {}",
           texture_.texels->name, access_.rank, what, describe(given));
  }

  Terms indices(const Tensor& index) const {
    require_one_for_each_axis("index", index);
    if (!is_integer(index.type)) {
      reject(ErrorKind::type,
             "the index of a texel must be of integers, but got {}; cast it, or use sample_lod",
             describe(index));
    }
    const Scalar type = bit_width(index.type) == 64 ? Scalar::i64 : access_.extents;
    return math::terms_of(context_, cast(e_, index, type).entries);
  }

  Term within(Term index, int axis) const {
    return no_less(no_more(index, extent(axis).to(index.type()) - 1), 0);
  }

  Place place_at(const Terms& position) const {
    const Subscript index =
        Tensor{position[0].type(), Shape::vector(access_.rank), values_of(position)};
    return element(e_, texture_.texels, {&index, 1});
  }

  /// The stored channels, in a form that can be blended. `completed` does the rest.
  Terms texel(const Terms& position, Scalar type) const {
    Terms channels =
        math::terms_of(context_, cast(e_, frontend::load(e_, place_at(position)), type).entries);
    for (int k = 0; texture_.encoding == Encoding::srgb && k < kAlpha; ++k) {
      channels[k] = from_srgb(channels[k] / white());
    }
    return channels;
  }

  Terms completed(Terms channels) const {
    for (int k = 0; k < std::ssize(channels); ++k) {
      const bool is_decoded = texture_.encoding == Encoding::plain ||
                              (texture_.encoding == Encoding::srgb && k != kAlpha);
      if (!is_decoded) channels[k] = channels[k] / white();
    }
    while (channels.size() < kChannels) {
      channels.push_back(math::Operand(channels.size() == kAlpha ? 1 : 0).like(channels[0]));
    }
    return channels;
  }

  Term encoded(Term value, int channel) const {
    if (is_plain_integer()) return saturated(value);
    if (texture_.encoding == Encoding::plain) return value;
    Term share = no_more(no_less(value.to(Scalar::f32), 0), 1);
    if (texture_.encoding == Encoding::srgb && channel != kAlpha) share = to_srgb(share);
    return apply(Op::rint, share * white());
  }

  /// The nearest integer of the stored type, after truncating. NaN gives 0.
  Term saturated(Term value) const {
    const bool is_signed = is_signed_integer(access_.element);
    const std::uint64_t end = std::uint64_t{1}
                              << (bit_width(access_.element) - (is_signed ? 1 : 0));
    const std::uint64_t least = is_signed ? -end : 0;
    if (is_integer(value.type())) {
      if (!is_signed_integer(value.type())) return no_more(value.to(Scalar::u64), end - 1);
      return no_more(no_less(value.to(Scalar::i64), least), end - 1);
    }
    const Term real = value.to(std::max(value.type(), Scalar::f32));
    const Term fitting = select(real < end, no_less(real, least), 0);
    return select(real >= end, end - 1, fitting.to(access_.element));
  }

  Neighbours neighbours(Term coordinate, int axis) const {
    const Term count = extent(axis);
    const Term size = count.to(Scalar::f32);
    if (texture_.wrap == Wrap::repeat) coordinate = fraction(coordinate);
    if (texture_.wrap == Wrap::mirror) coordinate = 1 - abs(1 - 2 * fraction(0.5 * coordinate));
    const auto index_of = [&](Term whole) {
      return no_more(no_less(whole, -1), size).to(count.type());
    };
    if (texture_.filter == Filter::nearest) {
      return {within(index_of(apply(Op::floor, coordinate * size)), axis), {}, {}};
    }
    const Term position = at_most(at_least(coordinate, 0), 1) * size - 0.5;
    const Term below = apply(Op::floor, position);
    Term first = index_of(below);
    Term second = first + 1;
    if (texture_.wrap == Wrap::repeat) {
      first = select(first < 0, count - 1, first);
      second = select(second < count, second, 0);
    }
    return {within(first, axis), within(second, axis), position - below};
  }

  /// Along the axes that `position` has no index for yet.
  Terms blend(const std::vector<Neighbours>& axes, const Terms& position) const {
    if (position.size() == axes.size()) return texel(position, Scalar::f32);
    const auto [first, second, share] = axes[position.size()];
    Terms channels = blend(axes, math::joined({position, {first}}));
    if (texture_.filter == Filter::nearest) return channels;
    const Terms others = blend(axes, math::joined({position, {second}}));
    for (std::size_t k = 0; k < channels.size(); ++k) {
      channels[k] = channels[k] + share * (others[k] - channels[k]);
    }
    return channels;
  }

  Emitter& e_;
  math::Context context_;
  const Texture& texture_;
  const Access& access_;
};

}  // namespace

Tensor load_texel(Emitter& e, const Texture& texture, const Tensor& index, const Tensor& level) {
  return Accessor(e, texture).load(index, level);
}

void store_texel(Emitter& e, const Texture& texture, const Tensor& index, const Tensor& colour) {
  Accessor(e, texture).store(index, colour);
}

Tensor sample(Emitter& e, const Texture& texture, const Tensor& coordinates) {
  return Accessor(e, texture).sample(coordinates);
}

}  // namespace ly::frontend
