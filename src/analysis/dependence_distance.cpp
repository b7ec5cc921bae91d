#include "analysis/dependence_distance.h"

#include <algorithm>

namespace ly::analysis {
namespace {

/// Beyond this, sums of a few such numbers could overflow.
constexpr std::int64_t kLargest = std::int64_t{1} << 24;

std::optional<std::int64_t> small(const Polynomial& polynomial) {
  const auto constant = polynomial.constant();
  return constant && *constant >= -kLargest && *constant <= kLargest ? constant : std::nullopt;
}

/// An index as `step * index + origin + a number from low to high`.
struct Band {
  std::int64_t step = 0;
  std::int64_t low = 0;
  std::int64_t high = 0;
};

std::optional<Band> band_of(const LoopSummary& loop, const IndexForm& form,
                            const Polynomial& origin, ir::Value index) {
  const auto shift = small(form.base - origin);
  if (!shift) return std::nullopt;
  Band band{.low = *shift, .high = *shift};
  for (const auto& [counter, polynomial] : form.strides) {
    const auto stride = small(polynomial);
    if (!stride) return std::nullopt;
    if (counter == index) {
      band.step = *stride;
      continue;
    }
    const auto first = small(loop.range(counter).low);
    const auto last = small(loop.range(counter).high);
    if (!first || !last) return std::nullopt;
    band.low += std::min(*first * *stride, *last * *stride);
    band.high += std::max(*first * *stride, *last * *stride);
  }
  return band.step != 0 ? std::optional(band) : std::nullopt;
}

std::optional<std::int64_t> distance_by_axis(const LoopSummary& loop,
                                             const std::vector<const Site*>& sites,
                                             std::size_t axis, ir::Value index) {
  const std::optional<IndexForm>& first = sites[0]->forms[axis];
  std::optional<Band> all;
  for (const Site* site : sites) {
    const std::optional<IndexForm>& form = site->forms[axis];
    const auto band = first && form ? band_of(loop, *form, first->base, index) : std::nullopt;
    if (!band || (all && all->step != band->step)) return std::nullopt;
    const Band before = all.value_or(*band);
    all = {band->step, std::min(before.low, band->low), std::max(before.high, band->high)};
  }
  if (!all) return std::nullopt;
  return (all->high - all->low) / std::abs(all->step);
}

}  // namespace

std::optional<std::int64_t> max_dependence_distance(const LoopSummary& loop,
                                                    const std::vector<const Site*>& sites,
                                                    ir::Value index) {
  std::optional<std::int64_t> least;
  for (std::size_t axis = 0; axis < sites[0]->forms.size(); ++axis) {
    const auto reach = distance_by_axis(loop, sites, axis, index);
    if (reach && *reach <= least.value_or(kLargest)) least = reach;
  }
  return least;
}

}  // namespace ly::analysis
