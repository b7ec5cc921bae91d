#include "driver/realignment.h"

#include <algorithm>
#include <bit>
#include <cstring>

#include "driver/footprint.h"
#include "support/error.h"

namespace ly::driver {
namespace {

using runtime::View;

constexpr std::int64_t kLargestScalar = 8;

/// Whether a view is aligned once it has moved by `shift` bytes.
bool is_aligned(const View& view, std::int64_t shift = 0) {
  std::int64_t low_bits = std::bit_cast<std::int64_t>(view.data) + shift;
  for (const std::int64_t stride : view.strides) low_bits |= stride;
  return low_bits % byte_size(view.element) == 0;
}

/// A view as an array of bytes, which has a footprint whatever its alignment.
class Bytes {
 public:
  explicit Bytes(const View& view) : slots_{std::bit_cast<Bits>(view.data)} {
    parameter_.rank = static_cast<int>(view.shape.size());
    parameter_.element = Scalar::u8;
    parameter_.element_shape = {byte_size(view.element)};
    slots_.insert(slots_.end(), view.shape.begin(), view.shape.end());
    slots_.insert(slots_.end(), view.strides.begin(), view.strides.end());
    slots_.push_back(1);
  }

  Footprint footprint() const { return {parameter_, slots_.data()}; }

 private:
  ArrayParameter parameter_;
  std::vector<Bits> slots_;
};

bool may_share_a_byte(const Bytes& first, const Bytes& second) {
  const Footprint a = first.footprint();
  const Footprint b = second.footprint();
  return a.meets(b) && !a.interleaves_with(b) && !b.interleaves_with(a);
}

bool is_same(const View& a, const View& b) {
  return a.data == b.data && a.element == b.element && a.shape == b.shape && a.strides == b.strides;
}

}  // namespace

Realignment::Realignment(std::span<const ArrayParameter> parameters, std::vector<View> arrays,
                         runtime::Executor& executor, runtime::Caller& caller)
    : parameters_(parameters), arrays_(std::move(arrays)), executor_(executor), caller_(caller) {
  for (const Group& group : groups_that_share_memory()) {
    if (std::ranges::all_of(group, [&](std::size_t k) { return is_aligned(arrays_[k]); })) continue;
    const View& first = arrays_[group[0]];
    const bool is_one_array =
        !Bytes(first).footprint().may_overlap_itself() &&
        std::ranges::all_of(group, [&](std::size_t k) { return is_same(arrays_[k], first); });
    const auto written =
        std::ranges::find_if(group, [&](std::size_t k) { return parameters_[k].is_written; });
    if (is_one_array || written == group.end()) {
      copy_apart(group);
    } else if (!copy_together(group)) {
      throw Error(ErrorKind::value,
                  strf("the kernel writes to '{}', whose array overlaps itself or another in a way "
                       "that cannot be aligned; pass a copy",
                       parameters_[*written].name));
    }
  }
}

std::vector<Realignment::Group> Realignment::groups_that_share_memory() const {
  const std::vector<Bytes> bytes(arrays_.begin(), arrays_.end());
  std::vector<Group> groups;
  for (std::size_t k = 0; k < arrays_.size(); ++k) {
    if (bytes[k].footprint().is_empty()) continue;
    const auto meets = [&](std::size_t other) {
      return parameters_[other].argument != parameters_[k].argument &&
             may_share_a_byte(bytes[k], bytes[other]);
    };
    Group joined = {k};
    std::erase_if(groups, [&](const Group& group) {
      if (std::ranges::none_of(group, meets)) return false;
      joined.insert(joined.end(), group.begin(), group.end());
      return true;
    });
    groups.push_back(std::move(joined));
  }
  return groups;
}

bool Realignment::copy_together(const Group& group) {
  auto [begin, end] = runtime::span_of(arrays_[group[0]]);
  for (const std::size_t k : group) {
    begin = std::min(begin, runtime::span_of(arrays_[k]).first);
    end = std::max(end, runtime::span_of(arrays_[k]).second);
  }
  for (std::int64_t shift = 1; shift < kLargestScalar; ++shift) {
    if (!std::ranges::all_of(group, [&](std::size_t k) { return is_aligned(arrays_[k], shift); })) {
      continue;
    }
    const std::int64_t lead = (std::bit_cast<std::int64_t>(begin) + shift) % kLargestScalar;
    std::byte* const start = buffers_.emplace_back(end - begin + lead).data() + lead;
    std::memcpy(start, begin, static_cast<std::size_t>(end - begin));
    for (const std::size_t k : group) {
      copies_.emplace_back(k, arrays_[k]).second.data = start + (arrays_[k].data - begin);
    }
    return true;
  }
  return false;
}

void Realignment::copy_apart(const Group& group) {
  for (const std::size_t k : group) {
    const View& array = arrays_[k];
    const auto twin = std::ranges::find_if(
        copies_, [&](const auto& copy) { return is_same(arrays_[copy.first], array); });
    if (twin != copies_.end()) {
      copies_.emplace_back(k, View(twin->second));
    } else if (!is_aligned(array)) {
      std::int64_t bytes = byte_size(array.element);
      for (const std::int64_t extent : array.shape) bytes *= extent;
      std::byte* const memory = buffers_.emplace_back(bytes).data();
      copies_.emplace_back(k, runtime::packed_view(memory, array.element, array.shape));
      runtime::copy(copies_.back().second, array, executor_, caller_);
    }
  }
}

void Realignment::copy_back() const {
  for (const auto& [k, copy] : copies_) {
    if (parameters_[k].is_written) runtime::copy(arrays_[k], copy, executor_, caller_);
  }
}

}  // namespace ly::driver
