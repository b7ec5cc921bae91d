#include <nanobind/ndarray.h>

#include <cstdint>
#include <span>
#include <utility>

#include "bindings/bindings.h"
#include "raster/canvas.h"
#include "support/error.h"

namespace nb = nanobind;

namespace ly::bindings {
namespace {

using raster::Canvas;
using raster::Color;
using raster::Point;

// liangyi.gui has checked the user's data, so a mismatch here is our own fault.
template <class T, class... Constraints>
using Dense = nb::ndarray<T, nb::c_contig, nb::device::cpu, Constraints...>;
using Image = nb::ndarray<nb::ro, nb::ndim<3>, nb::device::cpu>;
using Points = Dense<const float, nb::shape<-1, 2>>;
using Radii = Dense<const float>;
using Colors = Dense<const Color>;
using Rows = Dense<std::uint32_t, nb::ndim<2>>;

raster::ImageView view_of(const Image& image) {
  const Scalar type = image.dtype() == nb::dtype<float>()    ? Scalar::f32
                      : image.dtype() == nb::dtype<double>() ? Scalar::f64
                                                             : Scalar::u8;
  LY_ASSERT(type != Scalar::u8 || image.dtype() == nb::dtype<std::uint8_t>());
  const auto extent = [&](int axis) { return static_cast<int>(image.shape(axis)); };
  return {image.data(),    type,           extent(0), extent(1), extent(2), image.stride(0),
          image.stride(1), image.stride(2)};
}

std::span<const Point> points_of(const Points& points, std::size_t count) {
  LY_ASSERT(points.shape(0) == count);
  return {reinterpret_cast<const Point*>(points.data()), count};
}

template <class T>
raster::OneOrEach<T> one_or_each(const Dense<const T>& values, std::size_t count) {
  LY_ASSERT(values.size() == 1 || values.size() == count);
  return {{values.data(), values.size()}};
}

void pack(const raster::ImageView& image, const Rows& rows) {
  LY_ASSERT(std::cmp_equal(rows.shape(0), image.height) &&
            std::cmp_equal(rows.shape(1), image.width));
  raster::pack_rows(image, rows.data());
}

void draw_circle(Canvas& canvas, float x, float y, float radius, Color color) {
  const Point center{x, y};
  canvas.circles({&center, 1}, {{&radius, 1}}, {{&color, 1}});
}

void draw_circles(Canvas& canvas, const Points& centers, const Radii& radii, const Colors& colors) {
  const std::size_t n = centers.shape(0);
  canvas.circles(points_of(centers, n), one_or_each(radii, n), one_or_each(colors, n));
}

void draw_line(Canvas& canvas, float ax, float ay, float bx, float by, float radius, Color color) {
  canvas.line({ax, ay}, {bx, by}, radius, color);
}

void draw_lines(Canvas& canvas, const Points& begins, const Points& ends, const Radii& radii,
                const Colors& colors) {
  const std::size_t n = begins.shape(0);
  const auto a = points_of(begins, n);
  const auto b = points_of(ends, n);
  const auto radius = one_or_each(radii, n);
  const auto color = one_or_each(colors, n);
  for (std::size_t k = 0; k < n; ++k) canvas.line(a[k], b[k], radius[k], color[k]);
}

void draw_triangle(Canvas& canvas, float ax, float ay, float bx, float by, float cx, float cy,
                   Color color) {
  canvas.triangle({ax, ay}, {bx, by}, {cx, cy}, color);
}

void draw_triangles(Canvas& canvas, const Points& first, const Points& second, const Points& third,
                    const Colors& colors) {
  const std::size_t n = first.shape(0);
  const auto a = points_of(first, n);
  const auto b = points_of(second, n);
  const auto c = points_of(third, n);
  const auto color = one_or_each(colors, n);
  for (std::size_t k = 0; k < n; ++k) canvas.triangle(a[k], b[k], c[k], color[k]);
}

void stamp(Canvas& canvas, const Dense<const std::uint8_t, nb::ndim<2>>& coverage, int left,
           int top, Color color) {
  canvas.stamp({coverage.data(), coverage.size()}, static_cast<int>(coverage.shape(1)), left, top,
               color);
}

template <raster::ImageView (Canvas::*look)()>
auto pixels_of(Canvas& canvas) {
  const raster::ImageView view = (canvas.*look)();
  return nb::ndarray<nb::numpy, const float>(
      view.data, {static_cast<std::size_t>(view.width), static_cast<std::size_t>(view.height), 4},
      {}, {view.x_stride, view.y_stride, view.channel_stride});
}

}  // namespace

void bind_raster(nb::module_& module) {
  nb::class_<Canvas>(module, "Canvas")
      .def(nb::init<int, int>())
      .def("clear", &Canvas::clear)
      .def("set_image", [](Canvas& self, const Image& image) { self.set_image(view_of(image)); })
      .def("pixels", pixels_of<&Canvas::view>, nb::rv_policy::reference_internal)
      .def("image", pixels_of<&Canvas::image>, nb::rv_policy::reference_internal)
      .def("circle", draw_circle)
      .def("circles", draw_circles)
      .def("line", draw_line)
      .def("lines", draw_lines)
      .def("triangle", draw_triangle)
      .def("triangles", draw_triangles)
      .def("stamp", stamp);
  module.def(
      "pack_rows", [](const Image& image, const Rows& rows) { pack(view_of(image), rows); },
      nb::arg(), nb::arg().noconvert());
}

}  // namespace ly::bindings
