#include "raster/canvas.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include "support/error.h"

namespace ly::raster {
namespace {

// Particles come in no order, so waiting for memory would take longer than blending.
constexpr std::size_t kLookAhead = 4;
constexpr float kLargestPrefetched = 6;

/// A position in pixels. Doubles keep a shape exact on screen when its corners are far off it.
struct Position {
  double x;
  double y;

  Position(Point point, const Canvas& canvas)
      : x(point.x * canvas.width()), y(point.y * canvas.height()) {}

  bool is_finite() const { return std::isfinite(x) && std::isfinite(y); }
};

struct Range {
  int begin;
  int end;
};

/// Those of `count` pixels whose centres are from `low` to `high`.
Range centers_within(double low, double high, int count) {
  // Once clipped, these are rounded by conversion; std::floor is a call on baseline x86-64.
  const double first = std::min<double>(std::max(0.0, low - 0.5), count);
  const double last = std::min<double>(std::max(0.0, high + 0.5), count);
  const int below = static_cast<int>(first);
  return {below + (below < first ? 1 : 0), static_cast<int>(last)};
}

Pixel pixel_of(Color color) {
  const auto channel = [color](int shift) { return static_cast<float>(color >> shift & 0xFF); };
  return Pixel{channel(16), channel(8), channel(0), 255} / 255;
}

template <class T>
T clamp_to_unit(T value) {
  const T positive = value > 0 ? value : 0;
  return positive < 1 ? positive : 1;
}

void blend(Pixel& pixel, Pixel paint, float coverage) {
  const float share = clamp_to_unit(coverage);
  pixel = pixel * (1 - share) + paint * share;
}

/// Where the line through two points, the first further left, passes `x`.
double height_at(double x, Position left, Position right) {
  return left.y + (right.y - left.y) * ((x - left.x) / (right.x - left.x));
}

}  // namespace

Canvas::Canvas(int width, int height)
    : width_(width), height_(height), pitch_(height + 4), columns_(width * pitch_) {}

void Canvas::clear(Color color) { pending_clear_ = color; }

Pixel* Canvas::pixels() {
  if (std::exchange(shows_image_, false)) covered_image_ = columns_;
  if (pending_clear_) std::ranges::fill(columns_, pixel_of(*pending_clear_));
  pending_clear_.reset();
  return columns_.data();
}

void Canvas::set_image(const ImageView& image) {
  LY_ASSERT(image.width == width_ && image.height == height_);
  read_columns(image, columns_.data(), pitch_);
  pending_clear_.reset();
  shows_image_ = true;
}

ImageView Canvas::view() {
  if (pending_clear_) pixels();
  return view_of(columns_);
}

ImageView Canvas::image() {
  if (shows_image_) return view_of(columns_);
  covered_image_.resize(columns_.size());
  return view_of(covered_image_);
}

ImageView Canvas::view_of(const std::vector<Pixel>& columns) const {
  return {columns.data(), Scalar::f32, width_, height_, 4, pitch_ * 4, 4, 1};
}

void Canvas::prefetch(Point center, float radius) const {
  const float left = center.x * width_ - radius + 1;
  const float bottom = center.y * height_ - radius + 1;
  const bool is_small_and_inside = radius > 0 && radius <= kLargestPrefetched && left >= 0 &&
                                   bottom >= 0 && left + 2 * radius < width_ &&
                                   bottom + 2 * radius < height_;
  if (!is_small_and_inside) return;
  const int side = static_cast<int>(2 * radius);
  const Pixel* corner = &columns_[static_cast<int>(left) * pitch_ + static_cast<int>(bottom)];
  for (int x = 0; x < side; ++x) {
    for (int y = 0; y < side + 3; y += 4) __builtin_prefetch(corner + x * pitch_ + y, 1);
  }
}

void Canvas::circles(std::span<const Point> centers, OneOrEach<float> radii,
                     OneOrEach<Color> colors) {
  Pixel* const all = pixels();
  const std::int64_t pitch = pitch_;
  const float width = width_;
  const float height = height_;
  for (std::size_t k = 0; k < centers.size(); ++k) {
    if (const std::size_t soon = k + kLookAhead; soon < centers.size()) {
      prefetch(centers[soon], radii[soon]);
    }
    const float cx = centers[k].x * width;
    const float cy = centers[k].y * height;
    const float radius = radii[k];
    const float left = cx - radius;
    const float bottom = cy - radius;
    Range columns;
    Range rows;
    if (radius > 0 && left >= 0 && bottom >= 0 && cx + radius + 2 < width &&
        cy + radius + 2 < height) {
      // A square whose side depends on the radius alone makes the loops below predictable.
      const int whole = static_cast<int>(2 * radius);
      const int side = whole + (whole < 2 * radius ? 1 : 0);
      columns = {static_cast<int>(left) + 1, static_cast<int>(left) + 1 + side};
      rows = {static_cast<int>(bottom) + 1, static_cast<int>(bottom) + 1 + side};
    } else if (std::isfinite(cx) && std::isfinite(cy)) {
      columns = centers_within(left + 0.5, cx + radius + 0.5, width_);
      rows = centers_within(bottom + 0.5, cy + radius + 0.5, height_);
    } else {
      continue;
    }
    const Pixel paint = pixel_of(colors[k]);
    for (int x = columns.begin; x < columns.end; ++x) {
      const float dx = x - cx;
      for (int y = rows.begin; y < rows.end; ++y) {
        const float dy = y - cy;
        blend(all[x * pitch + y], paint, radius - std::sqrt(dx * dx + dy * dy));
      }
    }
  }
}

void Canvas::line(Point begin, Point end, float radius, Color color) {
  Position a(begin, *this);
  Position b(end, *this);
  if (!a.is_finite() || !b.is_finite()) return;
  if (a.x > b.x) std::swap(a, b);
  const double run = b.x - a.x;
  const double rise = b.y - a.y;
  const double square = run * run + rise * rise;
  const double inverse = square > 0 ? 1 / square : 0;
  const double slope = run > 0 ? rise / run : 0;

  Pixel* const all = pixels();
  const Pixel paint = pixel_of(color);
  const Range columns = centers_within(a.x - radius, b.x + radius, width_);
  for (int x = columns.begin; x < columns.end; ++x) {
    // Only the part of the line that is within a radius of this column can reach it.
    const double px = x + 0.5 - a.x;
    const double first = px > radius && run > 0 ? (px - radius) * slope : 0;
    const double last = px + radius < run && run > 0 ? (px + radius) * slope : rise;
    const Range rows = centers_within(a.y + std::min(first, last) - radius,
                                      a.y + std::max(first, last) + radius, height_);
    Pixel* const column = all + x * pitch_;
    for (int y = rows.begin; y < rows.end; ++y) {
      const double py = y + 0.5 - a.y;
      const double along = clamp_to_unit((px * run + py * rise) * inverse);
      const float dx = px - along * run;
      const float dy = py - along * rise;
      blend(column[y], paint, radius - std::sqrt(dx * dx + dy * dy));
    }
  }
}

void Canvas::triangle(Point a, Point b, Point c, Color color) {
  std::array corners{Position(a, *this), Position(b, *this), Position(c, *this)};
  if (!std::ranges::all_of(corners, &Position::is_finite)) return;
  // In this order, two triangles compute the edge that they share with the same rounding.
  std::ranges::sort(corners, {}, &Position::x);
  const auto [left, middle, right] = corners;
  if (left.x == right.x) return;

  Pixel* const all = pixels();
  const Pixel paint = pixel_of(color);
  const Range columns = centers_within(left.x, right.x, width_);
  for (int x = columns.begin; x < columns.end; ++x) {
    const double cx = x + 0.5;
    const double on_long = height_at(cx, left, right);
    const double on_short = cx < middle.x   ? height_at(cx, left, middle)
                            : cx > middle.x ? height_at(cx, middle, right)
                                            : middle.y;
    const Range rows =
        centers_within(std::min(on_long, on_short), std::max(on_long, on_short), height_);
    for (int y = rows.begin; y < rows.end; ++y) all[x * pitch_ + y] = paint;
  }
}

void Canvas::stamp(std::span<const std::uint8_t> coverage, int columns, int left, int top,
                   Color color) {
  if (coverage.empty()) return;
  Pixel* const all = pixels();
  const Pixel paint = pixel_of(color);
  const std::int64_t rows = static_cast<std::int64_t>(coverage.size()) / columns;
  const std::int64_t right = std::min<std::int64_t>(std::int64_t{left} + columns, width_);
  for (std::int64_t x = std::max(left, 0); x < right; ++x) {
    for (std::int64_t y = std::max<std::int64_t>(top - rows + 1, 0); y <= top && y < height_; ++y) {
      blend(all[x * pitch_ + y], paint, coverage[(top - y) * columns + x - left] / 255.0F);
    }
  }
}

}  // namespace ly::raster
