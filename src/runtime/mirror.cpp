#include "runtime/mirror.h"

#include <algorithm>
#include <bit>
#include <utility>

namespace ly::runtime {

Mirror::Mirror(Accelerator& accelerator, std::byte* host, std::int64_t bytes)
    : accelerator_(accelerator), host_(host), bytes_(bytes) {
  pages_.assign(static_cast<std::size_t>((bytes + kPageBytes - 1) / kPageBytes), Page::current);
  Turn turn(accelerator);
  allocation_ = turn.allocate(bytes + 2 * kBufferPadding);
  turn.device().fill(allocation_, 0);
  turn.mirrors()[host_ + bytes_ - 1] = this;
}

Mirror::~Mirror() {
  if (!accelerator_.is_usable()) return;
  Turn turn(accelerator_);
  turn.mirrors().erase(host_ + bytes_ - 1);
  std::erase(turn.shared_mirrors(), this);
  accelerator_.shares_memory = !turn.shared_mirrors().empty();
  try {
    // Another library may have let go with work still queued, which the next owner must not meet.
    if (is_shared_) turn.device().drain_all();
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the next wait reports it.
  }
  turn.release(allocation_);
}

Mirror* Mirror::holding(Turn& turn, const std::byte* address) {
  const auto found = turn.mirrors().lower_bound(address);
  return found != turn.mirrors().end() && found->second->host_ <= address ? found->second : nullptr;
}

template <class Action>
void Mirror::change_runs(std::int64_t offset, std::int64_t bytes, Page from, Page to,
                         Action action) {
  if (bytes == 0) return;
  const auto end = pages_.begin() + (offset + bytes - 1) / kPageBytes + 1;
  for (auto page = pages_.begin() + offset / kPageBytes;
       (page = std::find(page, end, from)) != end;) {
    const auto after = std::find_if(page, end, [&](Page state) { return state != from; });
    const std::int64_t start = (page - pages_.begin()) * kPageBytes;
    action(start, std::min((after - page) * kPageBytes, bytes_ - start));
    page = std::fill_n(page, after - page, to);
  }
}

void Mirror::fetch(Turn& turn, std::int64_t offset, std::int64_t bytes) {
  if (is_shared_) return turn.download(host_ + offset, span(offset, bytes));
  all_stale_ = false;
  change_runs(offset, bytes, Page::stale, Page::current,
              [&](std::int64_t start, std::int64_t size) {
                turn.download(host_ + start, span(start, size));
              });
}

void Mirror::mark_changed(Turn& turn, std::int64_t offset, std::int64_t bytes) {
  bool is_deferred = !is_shared_;
  // A kernel of another thread may have run since the fetch.
  change_runs(offset, bytes, Page::stale, Page::stale, [&](auto, auto) { is_deferred = false; });
  if (!is_deferred) return turn.upload(span(offset, bytes), host_ + offset);
  change_runs(offset, bytes, Page::current, Page::changed,
              [&](auto, auto) { any_changed_ = true; });
}

void Mirror::flush(Turn& turn) {
  if (!any_changed_) return;
  change_runs(0, bytes_, Page::changed, Page::current, [&](std::int64_t start, std::int64_t size) {
    turn.upload(span(start, size), host_ + start);
  });
  any_changed_ = false;
}

DeviceSpan Mirror::on_device(Turn& turn, std::int64_t offset, std::int64_t bytes, bool will_write) {
  flush(turn);
  if (will_write && !all_stale_) {
    change_runs(offset, bytes, Page::current, Page::stale, [](auto, auto) {});
    all_stale_ = bytes == bytes_;
  }
  return span(offset, bytes);
}

Binding Mirror::bind(Turn& turn, const std::byte* address, bool will_write) {
  on_device(turn, 0, bytes_, will_write);
  return {allocation_, kBufferPadding + (address - host_)};
}

std::uint64_t Mirror::share(const std::byte* address) {
  Turn turn(accelerator_);
  const Binding binding = bind(turn, address, /*will_write=*/true);
  turn.device().submit();
  if (!is_shared_.exchange(true)) turn.shared_mirrors().push_back(this);
  accelerator_.shares_memory = true;
  return binding.reach.handle + static_cast<std::uint64_t>(binding.origin);
}

std::byte* Mirror::host_address_of(Accelerator& accelerator, const std::byte* on_device) {
  Turn turn(accelerator);
  for (const Mirror* mirror : turn.shared_mirrors()) {
    const std::int64_t offset = std::bit_cast<std::int64_t>(on_device) - kBufferPadding -
                                static_cast<std::int64_t>(mirror->allocation_.handle);
    if (offset >= 0 && offset < mirror->bytes_) return mirror->host_ + offset;
  }
  return nullptr;
}

}  // namespace ly::runtime
