// Each thread has a region, a share of every sweep's slabs, and goes through it in rounds. In a
// round each sweep in turn takes the slabs, up to a mark that moves on, which meet nothing that an
// earlier sweep has left. So later sweeps trail earlier ones by their reach, and draw back from the
// region's ends. A second phase does the same for the seams between regions, of which the two ends
// of an array are one: that serves a wrapped index, or a loop over both edges. Whatever is left
// then runs plainly.

#include "runtime/band_plan.h"

#include <algorithm>
#include <tuple>
#include <utility>

#include "runtime/sharing.h"

namespace ly::runtime {
namespace {

// Shares of a thread's part of the last cache, which other programs use too.
constexpr std::int64_t kBandsInCache = 16;
constexpr std::int64_t kTrailsInCache = 2;
constexpr std::int64_t kMostRounds = 1 << 10;

std::int64_t floor_div(std::int64_t a, std::int64_t b) { return a / b - (a % b < 0 ? 1 : 0); }

/// One round, which takes the sweeps in order.
class Round {
 public:
  void restart() {
    read_.clear();
    written_.clear();
  }

  /// Removes from `left`, and gives, those of the `wanted` slabs that can run now.
  const Spans& take(const Sweep& sweep, Spans& left, const Spans& wanted) {
    ready_ = wanted;
    for (const Sweep::Touch& touch : sweep.touches) {
      keep_clear(touch, written_);
      if (touch.writes) keep_clear(touch, read_);
    }
    for (const Span& slabs : ready_.all()) left.remove(slabs);
    for (const Sweep::Touch& touch : sweep.touches) {
      for (const Span& slabs : left.all())
        (touch.writes ? written_ : read_).add(touch.bytes_of(slabs));
    }
    return ready_;
  }

 private:
  void keep_clear(const Sweep::Touch& touch, const Spans& awaited) {
    for (const Span& bytes : awaited.meeting(touch.bytes_of(touch.slabs))) {
      ready_.remove(touch.slabs_that_meet(bytes));
    }
  }

  // The bytes that earlier sweeps have yet to reach.
  Spans read_;
  Spans written_;
  Spans ready_;
};

/// Sweeps that are to run together.
struct Chain {
  std::vector<bool> is_large;  ///< For each, whether it is worth cutting up.
  std::int64_t bytes = 0;      ///< Counting each once.
  std::int64_t traffic = 0;    ///< Counting each once for each sweep.
};

/// Tries a round that stops half way, and ends the chain before the sweep that falls too far
/// behind.
Chain longest_chain(std::span<const Sweep> sweeps, std::int64_t own_cache, int threads) {
  Chain chain;
  Round round;
  Spans reached;
  for (const Sweep& sweep : sweeps) {
    Spans own;
    for (const Sweep::Touch& touch : sweep.touches) own.add(touch.bytes_of(touch.slabs));
    for (const Span& bytes : own.all()) reached.add(bytes);
    const bool is_large = own.size() > own_cache / kBandsInCache;
    const std::int64_t mark = is_large ? sweep.slabs / 2 : sweep.slabs;
    Spans left(Span{0, sweep.slabs});
    const Spans& ready = round.take(sweep, left, Spans(Span{0, mark}));
    if (is_large) {
      if (ready.size() <= mark / 2) break;
      const double trail =
          static_cast<double>(mark - ready.all().back().end) / static_cast<double>(sweep.slabs);
      const double room = static_cast<double>(own_cache) / static_cast<double>(kTrailsInCache);
      // A seam is twice the trail, and must fit in a region.
      if (trail * static_cast<double>(reached.size()) > room || 3 * trail * threads > 1) break;
    }
    chain.is_large.push_back(is_large);
    chain.bytes = reached.size();
    chain.traffic += own.size();
  }
  return chain;
}

class ChainPlanner {
 public:
  /// The chain starts with the sweep `first`.
  ChainPlanner(std::span<const Sweep> sweeps, std::size_t first, std::size_t count)
      : sweeps_(sweeps.subspan(first, count)), first_(first) {
    for (const Sweep& sweep : sweeps_) unassigned_.emplace_back(Span{0, sweep.slabs});
  }

  /// Regions start `shift` rounds on, and the last then goes round to the start.
  Phase plan_regions(const Chain& chain, int regions, std::int64_t rounds, std::int64_t shift) {
    Phase phase{.is_banded = true};
    const std::vector<Spans> before = unassigned_;
    for (int region = 0; region < regions; ++region) {
      // What other strands are given is as good as left, since they may be slow.
      std::vector<Spans> left = before;
      const std::int64_t start = region * rounds + shift;
      Strand strand;
      for (std::int64_t end = start + 1; end <= start + rounds; ++end) {
        add_round(chain, {start, end}, regions * rounds, left, strand);
      }
      if (!strand.empty()) phase.strands.push_back(std::move(strand));
    }
    return phase;
  }

  void add_rest(std::vector<Phase>& phases) const {
    for (std::size_t k = 0; k < sweeps_.size(); ++k) {
      for (const Span& slabs : unassigned_[k].all()) phases.push_back({{{{first_ + k, slabs}}}});
    }
  }

 private:
  /// `parts` are counted among `whole` equal ones.
  void add_round(const Chain& chain, Span parts, std::int64_t whole, std::vector<Spans>& left,
                 Strand& strand) {
    round_.restart();
    for (std::size_t k = 0; k < sweeps_.size(); ++k) {
      const std::int64_t slabs = sweeps_[k].slabs;
      wanted_ = unassigned_[k];
      if (chain.is_large[k]) {
        const Span own{slabs * parts.begin / whole, slabs * parts.end / whole};
        wanted_.remove({own.end - slabs, own.begin});
        wanted_.remove({own.end, slabs});
      }
      for (const Span& ready : round_.take(sweeps_[k], left[k], wanted_).all()) {
        unassigned_[k].remove(ready);
        strand.push_back({first_ + k, ready});
      }
    }
  }

  std::span<const Sweep> sweeps_;
  std::size_t first_;
  std::vector<Spans> unassigned_;
  Round round_;
  Spans wanted_;
};

}  // namespace

Span Sweep::Touch::bytes_of(Span some_slabs) const {
  const Span own = slabs.within(some_slabs);
  if (own.is_empty()) return {};
  return {bytes.begin + own.begin * stride, bytes.end + (own.end - 1) * stride};
}

Span Sweep::Touch::slabs_that_meet(Span some_bytes) const {
  if (stride == 0) return bytes.within(some_bytes).is_empty() ? Span{} : slabs;
  return slabs.within({floor_div(some_bytes.begin - bytes.end, stride) + 1,
                       floor_div(some_bytes.end - 1 - bytes.begin, stride) + 1});
}

Sweep::Sweep(const SweepRecord& record, std::span<const TouchRecord> records)
    : slabs(divide_up(Span{record.first, record.end}.size(), record.indices_per_slab)) {
  const std::int64_t width = record.indices_per_slab;
  std::vector<Touch> all;
  for (const TouchRecord& each : records) {
    const Span indices = Span{each.first, each.end}.within({record.first, record.end});
    if (indices.is_empty() || each.high <= each.low) continue;
    Touch& touch = all.emplace_back();
    touch.writes = each.writes != 0;
    touch.slabs = {(indices.begin - record.first) / width,
                   divide_up(indices.end - record.first, width)};
    if (each.stride > 0 && indices.size() > 1) {
      touch.stride = each.stride * width;
      touch.bytes = {each.low + record.first * each.stride,
                     each.high + (record.first + width - 1) * each.stride};
    } else {
      const std::int64_t at_first = indices.begin * each.stride;
      const std::int64_t at_last = (indices.end - 1) * each.stride;
      touch.bytes = {each.low + std::min(at_first, at_last),
                     each.high + std::max(at_first, at_last)};
    }
  }
  // The points of a stencil become one touch.
  const auto kind = [](const Touch& t) {
    return std::tuple(t.writes, t.stride, t.slabs.begin, t.slabs.end);
  };
  std::ranges::sort(all, {}, [&](const Touch& t) { return std::pair(kind(t), t.bytes.begin); });
  for (const Touch& touch : all) {
    Touch* const last = touches.empty() ? nullptr : &touches.back();
    if (last != nullptr && kind(*last) == kind(touch) &&
        touch.bytes.begin <= last->bytes.end + touch.stride) {
      last->bytes.end = std::max(last->bytes.end, touch.bytes.end);
    } else {
      touches.push_back(touch);
    }
  }
}

std::vector<Phase> plan_bands(std::span<const Sweep> sweeps, std::int64_t cache_bytes,
                              int threads) {
  const std::int64_t own_cache = std::max(cache_bytes / threads, kBandsInCache);
  std::vector<Phase> phases;
  for (std::size_t first = 0; first < sweeps.size();) {
    const Chain chain = longest_chain(sweeps.subspan(first), own_cache, threads);
    const std::size_t count = std::max<std::size_t>(chain.is_large.size(), 1);
    ChainPlanner planner(sweeps, first, count);
    if (chain.bytes > cache_bytes && chain.traffic > chain.bytes + chain.bytes / 4) {
      const std::int64_t rounds =
          std::min(divide_up(chain.bytes / threads, own_cache / kBandsInCache), kMostRounds);
      phases.push_back(planner.plan_regions(chain, threads, rounds, 0));
      // A seam is narrow, and needs few bands.
      phases.push_back(planner.plan_regions(chain, threads, 2, 1));
    }
    planner.add_rest(phases);
    first += count;
  }
  return phases;
}

}  // namespace ly::runtime
