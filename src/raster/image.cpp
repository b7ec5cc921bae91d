#include "raster/image.h"

#include <algorithm>
#include <cstring>
#include <limits>
#include <type_traits>
#include <vector>

#include "support/error.h"

#ifdef __SSE2__
#include <emmintrin.h>
#endif

namespace ly::raster {
namespace {

using Words [[gnu::vector_size(16)]] = std::uint32_t;

template <class T, int kChannels>
Pixel load(const T* at, std::int64_t stride) {
  const auto channel = [&](int k) { return static_cast<float>(at[k * stride]); };
  constexpr float kOne = std::is_floating_point_v<T> ? 1 : std::numeric_limits<T>::max();
  if constexpr (kChannels == 1) return Pixel{channel(0), channel(0), channel(0), kOne} / kOne;
  return Pixel{channel(0), kChannels > 1 ? channel(1) : 0, kChannels > 2 ? channel(2) : 0,
               kChannels > 3 ? channel(3) : kOne} /
         kOne;
}

std::uint32_t pack(Pixel pixel) {
  const Pixel scaled = __builtin_shufflevector(pixel, pixel, 2, 1, 0, 3) * 255;
#ifdef __SSE2__
  // The packs saturate. NaN passes the minimum and converts to the most negative integer.
  const __m128i wide = _mm_cvttps_epi32(_mm_min_ps(_mm_set1_ps(255), scaled));
  const __m128i narrow = _mm_packs_epi32(wide, wide);
  return _mm_cvtsi128_si32(_mm_packus_epi16(narrow, narrow));
#else
  std::uint32_t word = 0;
  for (int k = 0; k < 4; ++k) {
    word |= static_cast<std::uint32_t>(scaled[k] > 0 ? std::min(scaled[k], 255.0F) : 0) << 8 * k;
  }
  return word;
#endif
}

template <class T, int kChannels, class Out>
void convert_column(const ImageView& image, int x, Out* out) {
  const T* at = static_cast<const T*>(image.data) + x * image.x_stride;
  const int height = image.height;
  const std::int64_t y_stride = image.y_stride;
  const auto convert = [&](std::int64_t channel_stride) {
    for (int y = 0; y < height; ++y) {
      const Pixel pixel = load<T, kChannels>(at + y * y_stride, channel_stride);
      if constexpr (std::is_same_v<Out, std::uint32_t>) {
        out[y] = pack(pixel);
      } else {
        out[y] = pixel;
      }
    }
  };
  // A constant stride lets neighbouring channels be loaded together.
  image.channel_stride == 1 ? convert(1) : convert(image.channel_stride);
}

template <class T, class Out>
void convert_column(const ImageView& image, int x, Out* out) {
  switch (image.channels) {
    case 1: return convert_column<T, 1>(image, x, out);
    case 2: return convert_column<T, 2>(image, x, out);
    case 3: return convert_column<T, 3>(image, x, out);
    case 4: return convert_column<T, 4>(image, x, out);
    default: LY_BUG("an image of {} channels", image.channels);
  }
}

template <class Out>
void convert_any_column(const ImageView& image, int x, Out* out) {
  switch (image.type) {
    case Scalar::f32: return convert_column<float>(image, x, out);
    case Scalar::f64: return convert_column<double>(image, x, out);
    case Scalar::u8: return convert_column<std::uint8_t>(image, x, out);
    default: LY_BUG("an image of an unsupported type");
  }
}

/// Writes four words of each of four columns as four words of each of four rows.
void transpose(const std::uint32_t* from, std::int64_t from_stride, std::uint32_t* to,
               std::int64_t to_stride) {
  Words in[4];
  for (int k = 0; k < 4; ++k) std::memcpy(&in[k], from + k * from_stride, sizeof(Words));
  const Words low01 = __builtin_shufflevector(in[0], in[1], 0, 4, 1, 5);
  const Words low23 = __builtin_shufflevector(in[2], in[3], 0, 4, 1, 5);
  const Words high01 = __builtin_shufflevector(in[0], in[1], 2, 6, 3, 7);
  const Words high23 = __builtin_shufflevector(in[2], in[3], 2, 6, 3, 7);
  const Words out[4] = {__builtin_shufflevector(low01, low23, 0, 1, 4, 5),
                        __builtin_shufflevector(low01, low23, 2, 3, 6, 7),
                        __builtin_shufflevector(high01, high23, 0, 1, 4, 5),
                        __builtin_shufflevector(high01, high23, 2, 3, 6, 7)};
  for (int k = 0; k < 4; ++k) std::memcpy(to + k * to_stride, &out[k], sizeof(Words));
}

}  // namespace

void read_columns(const ImageView& image, Pixel* columns, std::int64_t pitch) {
  for (int x = 0; x < image.width; ++x) convert_any_column(image, x, columns + x * pitch);
}

void pack_rows(const ImageView& image, std::uint32_t* rows) {
  // Columns are packed a strip at a time and turned while in the cache, so that both the image
  // and the rows are touched in whole cache lines. The padding spreads columns over cache sets.
  constexpr int kStrip = 64;
  const std::int64_t width = image.width;
  const std::int64_t pitch = image.height + 16;
  std::vector<std::uint32_t> strip(kStrip * pitch);
  for (int left = 0; left < width; left += kStrip) {
    const int count = std::min(kStrip, image.width - left);
    for (int x = 0; x < count; ++x) convert_any_column(image, left + x, &strip[x * pitch]);

    std::uint32_t* bottom = rows + (image.height - 1) * width + left;
    const int block_width = count / 4 * 4;
    const int block_height = image.height / 4 * 4;
    for (int y = 0; y < block_height; y += 4) {
      for (int x = 0; x < block_width; x += 4) {
        transpose(&strip[x * pitch + y], pitch, bottom - y * width + x, -width);
      }
    }
    for (int y = 0; y < image.height; ++y) {
      for (int x = y < block_height ? block_width : 0; x < count; ++x) {
        bottom[x - y * width] = strip[x * pitch + y];
      }
    }
  }
}

}  // namespace ly::raster
