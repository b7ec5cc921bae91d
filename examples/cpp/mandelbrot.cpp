// Draws the Mandelbrot set into the program's own memory, and writes it to mandelbrot.pgm.

#include <liangyi/liangyi.h>

#include <cstdint>
#include <cstdio>
#include <fstream>
#include <vector>

namespace ti = liangyi;

int main() {
  constexpr int kWidth = 900;
  constexpr int kHeight = 750;
  constexpr int kLimit = 255;

  ti::Program program;
  const auto draw = program.kernel("draw", [&](ti::Array<std::uint8_t, 2> image, ti::Float step) {
    ti::Var inside = 0;
    ti::parallel_for(image, [&](ti::Int row, ti::Int col) {
      const auto c = ti::vector(col * step - 2.25, row * step - 1.25);
      ti::Var z = c;
      ti::Var count = 0;
      ti::while_([&] { return (ti::norm_sqr(z) < 4) & (count < kLimit); },
                 [&] {
                   z = ti::vector(z[0] * z[0] - z[1] * z[1], 2 * z[0] * z[1]) + c;
                   count += 1;
                 });
      image(row, col) = ti::cast<std::uint8_t>(count);
      inside += count == kLimit;
    });
    return inside * step * step;
  });

  std::vector<std::uint8_t> pixels(kWidth * kHeight);
  const float area = draw({pixels.data(), {kHeight, kWidth}}, 3.0F / kWidth);
  std::printf("area %.2f\n", area);

  std::ofstream file("mandelbrot.pgm", std::ios::binary);
  file << "P5 " << kWidth << ' ' << kHeight << ' ' << kLimit << '\n';
  file.write(reinterpret_cast<const char*>(pixels.data()), std::ssize(pixels));
  return file.flush() ? 0 : 1;
}
