#pragma once

#include <cstdint>

#include "support/scalar.h"

namespace ly::raster {

/// Red, green, blue and alpha, nominally from 0 to 1.
using Pixel [[gnu::vector_size(16)]] = float;

/// Someone else's pixels, indexed [x, y, channel] with y upward. Strides count scalars.
struct ImageView {
  const void* data = nullptr;
  Scalar type = Scalar::f32;  ///< f32, f64, or u8 with 255 standing for 1.
  int width = 0;
  int height = 0;
  int channels = 0;  ///< 1 is grey. Otherwise missing colours are 0, and a missing alpha is 1.
  std::int64_t x_stride = 0;
  std::int64_t y_stride = 0;
  std::int64_t channel_stride = 0;
};

/// Converts an image to `width` columns of `height` pixels, which begin `pitch` apart.
void read_columns(const ImageView& image, Pixel* columns, std::int64_t pitch);

/// Converts an image to what screens take: rows of 0xAARRGGBB from the top down. Values are clipped
/// and truncated, and NaN is 0.
void pack_rows(const ImageView& image, std::uint32_t* rows);

}  // namespace ly::raster
