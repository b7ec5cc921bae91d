#include "driver/device_transfer.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <memory>
#include <optional>

#include "runtime/convert.h"
#include "runtime/mirror.h"

namespace ly::driver {
namespace {

using runtime::View;
using Turn = runtime::Accelerator::Turn;

/// The memory of a field that has no gaps.
struct Stretch {
  std::shared_ptr<runtime::Buffer> buffer;
  const View& view;
  std::int64_t bytes;

  runtime::Accelerator& accelerator() const { return buffer->mirror()->accelerator(); }
  bool is_shared() const { return buffer->mirror()->is_shared(); }
  runtime::DeviceSpan on_device(Turn& turn, bool will_write) const {
    return buffer->mirror()->on_device(turn, view.data - buffer->data(), bytes, will_write);
  }
  bool lies_like(const View& other) const {
    if (other.element != view.element || other.shape != view.shape) return false;
    for (std::size_t k = 0; k < view.shape.size(); ++k) {
      if (view.shape[k] > 1 && view.strides[k] != other.strides[k]) return false;
    }
    return true;
  }
};

std::optional<Stretch> stretch_of(const Field& field) {
  field.require_memory();
  const auto& buffer = field.components()[0].buffer;
  const auto& view = field.view();
  if (buffer->mirror() == nullptr || !view) return {};
  const std::int64_t bytes = layout::product(view->shape) * byte_size(view->element);
  const auto [begin, end] = runtime::span_of(*view);
  if (begin != view->data || end - begin != bytes) return {};
  return Stretch{buffer, *view, bytes};
}

/// The word that fills memory as `from` would, if there is one.
std::optional<std::uint32_t> repeated_word(const View& from, Scalar element) {
  for (std::size_t k = 0; k < from.shape.size(); ++k) {
    if (from.shape[k] > 1 && from.strides[k] != 0) return {};
  }
  std::array<std::uint32_t, 2> words{};
  const int size = byte_size(element);
  runtime::convert({reinterpret_cast<std::byte*>(words.data()), size, element},
                   {from.data, 0, from.element}, std::int64_t{sizeof words} / size);
  return words[0] == words[1] ? std::optional(words[0]) : std::nullopt;
}

/// Lets the caller's other threads run while the device is waited for.
template <class Work>
void unlocked(runtime::Caller& caller, const Stretch& stretch, const Work& work) {
  const auto relock = [](runtime::Caller* each) { each->relock(); };
  caller.unlock();
  const std::unique_ptr<runtime::Caller, decltype(relock)> guard(&caller, relock);
  Turn turn(stretch.accelerator(), stretch.is_shared());
  work(turn);
}

}  // namespace

bool write_directly(const Field& field, const View& from, runtime::Caller& caller) {
  const std::optional<Stretch> stretch = stretch_of(field);
  if (!stretch) return false;
  const bool is_whole_words =
      (stretch->bytes | reinterpret_cast<std::intptr_t>(stretch->view.data)) % 4 == 0;
  if (const auto word = repeated_word(from, stretch->view.element); word && is_whole_words) {
    Turn turn(stretch->accelerator(), stretch->is_shared());
    turn.device().fill(stretch->on_device(turn, /*will_write=*/true), *word);
    return true;
  }
  if (!stretch->lies_like(from)) return false;
  unlocked(caller, *stretch, [&](Turn& turn) {
    turn.upload(stretch->on_device(turn, /*will_write=*/true), from.data);
  });
  return true;
}

bool read_directly(const Field& field, const View& to, runtime::Caller& caller) {
  const std::optional<Stretch> stretch = stretch_of(field);
  if (!stretch || !stretch->lies_like(to)) return false;
  unlocked(caller, *stretch, [&](Turn& turn) {
    turn.download(to.data, stretch->on_device(turn, /*will_write=*/false));
  });
  return true;
}

bool copy_directly(const Field& to, const Field& from) {
  const std::optional<Stretch> target = stretch_of(to);
  const std::optional<Stretch> source = stretch_of(from);
  if (!target || !source || !target->lies_like(source->view) ||
      runtime::may_overlap(target->view, source->view)) {
    return false;
  }
  Turn turn(target->accelerator(), target->is_shared() || source->is_shared());
  const runtime::DeviceSpan bytes = source->on_device(turn, /*will_write=*/false);
  turn.device().copy(target->on_device(turn, /*will_write=*/true), bytes);
  return true;
}

}  // namespace ly::driver
