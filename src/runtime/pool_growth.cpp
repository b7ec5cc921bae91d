#include "runtime/pool_growth.h"

#include <algorithm>
#include <atomic>
#include <bit>
#include <span>

#include "support/os/growing_pages.h"
#include "support/os/pages.h"
#include "support/pool_format.h"

namespace ly::runtime {

bool asks_for_room(const Message& message) {
  return !message.pieces.empty() && message.pieces[0].format == pool::kRequestFormat;
}

bool make_room(const Message& message, const Bits* values) {
  const std::atomic_ref room(*std::bit_cast<std::int32_t*>(values[pool::kRoomAddress]));
  const auto had = static_cast<Bits>(room.load());
  const Bits block = values[pool::kWantedBlock];
  if (block < had) return true;  // Another thread has asked meanwhile.

  const std::span tables(values + pool::kFirstTable, values + message.pieces.size());
  Bits widest = 1;
  for (std::size_t k = 0; k < tables.size(); k += pool::kTableValues) {
    widest = std::max(widest, tables[k + pool::kBytesPerBlock]);
  }
  const Bits blocks =
      std::min(block + 1 + std::max(block / 32, kHugePage / widest), values[pool::kCapacity]);
  for (std::size_t k = 0; k < tables.size(); k += pool::kTableValues) {
    auto* const start = std::bit_cast<std::byte*>(tables[k + pool::kTableAddress]);
    const Bits bytes =
        std::min(blocks * tables[k + pool::kBytesPerBlock], tables[k + pool::kTableBytes]);
    if (!commit_pages(start, bytes)) return false;
    // A pool may stay nearly empty, so it starts on small pages. The last huge one is all mapped.
    if (bytes > kHugePage) prefer_huge_pages(start + kHugePage, bytes);
  }
  room = static_cast<std::int32_t>(blocks);
  return true;
}

}  // namespace ly::runtime
