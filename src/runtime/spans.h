#pragma once

#include <algorithm>
#include <cstdint>
#include <span>
#include <vector>

namespace ly::runtime {

/// The integers from `begin` to before `end`.
struct Span {
  std::int64_t begin = 0;
  std::int64_t end = 0;

  bool is_empty() const { return end <= begin; }
  std::int64_t size() const { return is_empty() ? 0 : end - begin; }
  Span within(Span other) const { return {std::max(begin, other.begin), std::min(end, other.end)}; }
  bool operator==(const Span&) const = default;
};

/// A set of integers, as spans that are in order and do not touch.
class Spans {
 public:
  Spans() = default;
  explicit Spans(Span span) { add(span); }

  std::span<const Span> all() const { return spans_; }
  std::int64_t size() const {
    std::int64_t total = 0;
    for (const Span& span : spans_) total += span.size();
    return total;
  }

  /// Those that have a member in common with `span`.
  std::span<const Span> meeting(Span span) const {
    if (span.is_empty()) return {};
    const auto first = std::ranges::upper_bound(spans_, span.begin, {}, &Span::end);
    return {first, std::ranges::lower_bound(first, spans_.end(), span.end, {}, &Span::begin)};
  }

  void clear() { spans_.clear(); }

  void add(Span span) {
    if (span.is_empty()) return;
    const auto first = std::ranges::lower_bound(spans_, span.begin, {}, &Span::end);
    const auto end = std::ranges::upper_bound(first, spans_.end(), span.end, {}, &Span::begin);
    if (first == end) return void(spans_.insert(first, span));
    *first = {std::min(span.begin, first->begin), std::max(span.end, (end - 1)->end)};
    spans_.erase(first + 1, end);
  }

  void remove(Span span) {
    const std::span<const Span> met = meeting(span);
    if (met.empty()) return;
    const Span before{met.front().begin, span.begin};
    const Span after{span.end, met.back().end};
    const auto first = spans_.begin() + (met.data() - spans_.data());
    spans_.erase(first, first + std::ssize(met));
    add(before);
    add(after);
  }

 private:
  std::vector<Span> spans_;
};

}  // namespace ly::runtime
