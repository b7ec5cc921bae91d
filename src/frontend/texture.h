#pragma once

// Textures are arrays of vectors. Decoding and filtering are plain arithmetic, so they work on
// every back end, keep their lanes and have derivatives.

#include <cstdint>
#include <memory>

#include "frontend/place.h"

namespace ly::frontend {

/// What the stored scalars stand for.
enum class Encoding : std::uint8_t {
  plain,       ///< Themselves.
  normalized,  ///< Fractions of their type's largest value.
  srgb,        ///< Likewise, with the sRGB curve on all channels but the fourth.
};

enum class Filter : std::uint8_t { linear, nearest };
/// What lies beyond the coordinates 0 and 1.
enum class Wrap : std::uint8_t { repeat, clamp, mirror };

struct Texture {
  std::shared_ptr<const Container> texels;
  Encoding encoding = Encoding::plain;
  Filter filter = Filter::linear;
  Wrap wrap = Wrap::repeat;
};

// A colour has four channels, of f32, or of i32 or u32 for plain integers. Those that the texture
// lacks read as 0, and the fourth as 1.

/// All zeros outside the texture, and on any level but 0.
Tensor load_texel(Emitter& e, const Texture& texture, const Tensor& index, const Tensor& level);
/// Rounds to the nearest value that the texture can hold.
void store_texel(Emitter& e, const Texture& texture, const Tensor& index, const Tensor& colour);
/// Always of f32. Texel `i` of `n` has its centre at `(i + 0.5) / n`.
Tensor sample(Emitter& e, const Texture& texture, const Tensor& coordinates);

}  // namespace ly::frontend
