#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "raster/image.h"

namespace ly::raster {

/// Of the form 0xRRGGBB.
using Color = std::uint32_t;

/// A position as fractions of the canvas, from its bottom left corner.
struct Point {
  float x = 0;
  float y = 0;
};

/// One value for all the shapes of a call, or one for each.
template <class T>
struct OneOrEach {
  std::span<const T> values;

  T operator[](std::size_t k) const { return values[values.size() == 1 ? 0 : k]; }
};

/// A picture of float pixels that shapes are blended into, in order. Radii are in pixels, and a
/// pixel's coverage is `clamp(radius - distance, 0, 1)`. Shapes are clipped, and one with a
/// position that is not finite is left out.
class Canvas {
 public:
  Canvas(int width, int height);

  int width() const { return width_; }
  int height() const { return height_; }

  /// Takes effect when the pixels are next needed, so it is free if `set_image` follows.
  void clear(Color color);
  /// The image must have the canvas's size.
  void set_image(const ImageView& image);
  /// Valid as long as the canvas.
  ImageView view();
  /// What `set_image` last gave it, whatever has been drawn since; zeros before that.
  ImageView image();

  /// Distances are from whole coordinates, not from the centres of pixels.
  void circles(std::span<const Point> centers, OneOrEach<float> radii, OneOrEach<Color> colors);
  void line(Point begin, Point end, float radius, Color color);
  /// Fills the pixels whose centres are inside or on an edge, so neighbours leave no seam.
  void triangle(Point a, Point b, Point c, Color color);
  /// Blends in `color` by `coverage`: rows of `columns` bytes, going down from the pixel given.
  void stamp(std::span<const std::uint8_t> coverage, int columns, int left, int top, Color color);

 private:
  /// For drawing on.
  Pixel* pixels();
  ImageView view_of(const std::vector<Pixel>& columns) const;
  void prefetch(Point center, float radius) const;

  int width_;
  int height_;
  std::int64_t pitch_;  ///< Longer than a column, or neighbours would fight for one cache set.
  std::vector<Pixel> columns_;
  std::optional<Color> pending_clear_;
  bool shows_image_ = false;  ///< Otherwise that has moved to `covered_image_`.
  std::vector<Pixel> covered_image_;
};

}  // namespace ly::raster
