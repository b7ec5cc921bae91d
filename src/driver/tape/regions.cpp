#include "driver/tape/regions.h"

#include <algorithm>
#include <ranges>

namespace ly::driver {
namespace {

constexpr std::size_t kMostBoxes = 16;

/// Whether two boxes together are one.
bool fit_together(const Box& a, const Box& b) {
  int unequal = 0;
  for (std::size_t k = 0; k < a.rank; ++k) {
    if (a.sides[k].end < b.sides[k].begin || b.sides[k].end < a.sides[k].begin) return false;
    unequal += a.sides[k] == b.sides[k] ? 0 : 1;
  }
  return unequal <= 1 || a.contains(b) || b.contains(a);
}

/// Takes `hole` out of a box that it meets, if what is left is a box.
void trim(Box& box, const Box& hole) {
  Box::Side* cut = nullptr;
  Box::Side rest{};
  for (std::size_t k = 0; k < box.rank; ++k) {
    const bool covers_begin = hole.sides[k].begin <= box.sides[k].begin;
    const bool covers_end = hole.sides[k].end >= box.sides[k].end;
    if (covers_begin && covers_end) continue;
    if (cut != nullptr || !(covers_begin || covers_end)) return;
    cut = &box.sides[k];
    rest = covers_begin ? Box::Side{hole.sides[k].end, cut->end}
                        : Box::Side{cut->begin, hole.sides[k].begin};
  }
  if (cut != nullptr) *cut = rest;
}

}  // namespace

void Regions::add(const Box& box) {
  for (Box& known : boxes_ | std::views::reverse) {
    if (fit_together(known, box)) return known.grow_to_hold(box);
  }
  if (boxes_.size() == kMostBoxes) {
    if (errs_ == Errs::toward_more) boxes_[1].grow_to_hold(boxes_[0]);
    boxes_.erase(boxes_.begin());
  }
  boxes_.push_back(box);
}

bool Regions::covers(const Box& box) const {
  return std::ranges::any_of(boxes_, [&](const Box& known) { return known.contains(box); });
}

std::optional<Box> Regions::take(const Box& box) {
  std::optional<Box> taken;
  for (std::size_t k = boxes_.size(); k-- > 0;) {
    if (!boxes_[k].meets(box)) continue;
    Box common = boxes_[k];
    common.shrink_into(box);
    if (taken) common.grow_to_hold(*taken);
    taken = common;
    if (box.contains(boxes_[k])) {
      boxes_.erase(boxes_.begin() + static_cast<std::ptrdiff_t>(k));
    } else {
      trim(boxes_[k], box);
    }
  }
  return taken;
}

}  // namespace ly::driver
