// The case `matmul`: a product of f32 matrices that start and end in the host's ordinary memory.

#include <algorithm>
#include <functional>
#include <numeric>
#include <random>

#include "probe/cpu/loops.h"
#include "probe/cpu/team.h"
#include "probe/findings.h"
#include "probe/registry.h"
#include "support/format.h"

namespace ly::probe {
namespace {

/// Entries are small whole numbers, so that the product is exact in any order of summation.
class Matrices {
 public:
  Matrices(const Context& context, std::size_t order)
      : order(order),
        bytes(matmul_bytes(std::int64_t(order)) / 3),
        pages_((context.require_memory(9 * bytes), 3 * bytes)),
        a(pages_.as<float>().first(order * order)),
        b(pages_.as<float>().subspan(a.size(), a.size())),
        c(pages_.as<float>().last(a.size())) {
    std::minstd_rand random(1);
    for (float& entry : pages_.as<float>()) entry = float(int(random() % 9) - 4);
  }

  /// Freivalds' test: c v = a (b v), for a random v.
  bool is_correct() const {
    std::minstd_rand random(2);
    std::vector<double> v(order);
    for (double& entry : v) entry = double(1 + random() % 65536);
    return times(c, v) == times(a, times(b, v));
  }

  const std::size_t order;
  const std::int64_t bytes;  ///< Of each.

 private:
  std::vector<double> times(std::span<const float> matrix, const std::vector<double>& v) const {
    std::vector<double> product(order);
    for (std::size_t row = 0; row < order; ++row) {
      product[row] = std::inner_product(v.begin(), v.end(), &matrix[row * order], 0.0);
    }
    return product;
  }

  Pages pages_;

 public:
  const std::span<float> a;
  const std::span<float> b;
  const std::span<float> c;
};

/// Preparing is laying b out in strips.
class OnCpu : public Workload {
 public:
  OnCpu(const Context& context, std::size_t order)
      : cpus_(context.cpus()), m_(context, order), panels_(m_.bytes) {}

  Sample run(std::int64_t repeats) override {
    const std::size_t n = m_.order;
    float* panels = panels_.as<float>().data();
    const double prepare = share(repeats, [&](std::size_t begin, std::size_t end) {
      for (std::size_t row = begin; row < end; ++row) {
        for (std::size_t strip = 0; strip < n; strip += kMatrixBlock) {
          std::copy_n(&m_.b[row * n + strip], kMatrixBlock,
                      panels + strip * n + row * kMatrixBlock);
        }
      }
    });
    const double compute = share(repeats, [&](std::size_t begin, std::size_t end) {
      widest_loops().multiply(m_.a.data(), panels, m_.c.data(), n, begin, end);
    });
    return {prepare + compute, double(repeats), {{"prepare", prepare}, {"compute", compute}}};
  }

  bool is_correct() override { return m_.is_correct(); }

 private:
  double share(std::int64_t repeats, const std::function<void(std::size_t, std::size_t)>& rows) {
    const auto start = [&](std::size_t k) {
      return m_.order / kRowBlock * k / cpus_.size() * kRowBlock;
    };
    return run_pinned(cpus_, [&](std::size_t k) {
      for (std::int64_t repeat = 0; repeat < repeats; ++repeat) rows(start(k), start(k + 1));
    });
  }

  std::vector<int> cpus_;
  Matrices m_;
  Pages panels_;
};

/// Preparing is copying a and b to pinned memory. Copying out includes the way back from it.
class OnDevice : public Workload {
 public:
  OnDevice(const Context& context, Gpu* gpu, std::size_t order) : gpu_(*gpu), m_(context, order) {
    for (std::size_t k = 0; k < 3; ++k) {
      pinned_[k] = gpu_.allocate_pinned(m_.bytes);
      device_[k] = gpu_.allocate(m_.bytes);
    }
  }

  Sample run(std::int64_t repeats) override {
    const auto order = static_cast<std::uint32_t>(m_.order);
    Sample sample{
        0, double(repeats), {{"prepare", 0}, {"copy in", 0}, {"compute", 0}, {"copy out", 0}}};
    Stopwatch watch;
    const auto end_phase = [&](std::size_t phase) {
      gpu_.finish();
      const double seconds = watch.lap();
      sample.phases[phase].second += seconds;
      sample.seconds += seconds;
    };
    for (std::int64_t repeat = 0; repeat < repeats; ++repeat) {
      std::ranges::copy(m_.a, pinned_[0]->as<float>().begin());
      std::ranges::copy(m_.b, pinned_[1]->as<float>().begin());
      end_phase(0);
      for (const std::size_t k : {0, 1})
        gpu_.copy(*device_[k], *pinned_[k], 0, m_.bytes, Lane::upload);
      end_phase(1);
      gpu_.launch(Shader::multiply, {device_[0].get(), device_[1].get(), device_[2].get()},
                  {.count = order * order / 16, .value = order});
      end_phase(2);
      gpu_.copy(*pinned_[2], *device_[2], 0, m_.bytes, Lane::download);
      gpu_.finish();
      std::ranges::copy(pinned_[2]->as<float>(), m_.c.begin());
      end_phase(3);
    }
    return sample;
  }

  bool is_correct() override { return m_.is_correct(); }

 private:
  Gpu& gpu_;
  Matrices m_;
  std::array<std::unique_ptr<Gpu::Buffer>, 3> pinned_;
  std::array<std::unique_ptr<Gpu::Buffer>, 3> device_;
};

void add_matmul(const Context& context, std::vector<Case>& cases) {
  const auto& gpus = context.devices.found;
  const std::size_t largest = gpus.front()->info().is_software ? 256 : 2048;
  const SizeRange range = context.settings.sizes.value_or(SizeRange{0, kGB});
  for (std::size_t order = kMatrixBlock; order <= largest; order *= 2) {
    Label label{Kind::transfer,
                "matmul",
                strf("{0}x{0}", order),
                Unit::milliseconds,
                matmul_bytes(std::int64_t(order)),
                context.one_and_all().back()};
    if (label.bytes < range.smallest || label.bytes > range.largest) continue;
    cases.push_back(case_of<OnCpu>(label, std::cref(context), order));
    label.threads = 0;
    for (const auto& gpu : gpus) {
      label.device = gpu->info().id;
      cases.push_back(case_of<OnDevice>(label, std::cref(context), gpu.get(), order));
    }
  }
}

const Registration kMatmul(Kind::transfer, "matmul", add_matmul);

}  // namespace
}  // namespace ly::probe
