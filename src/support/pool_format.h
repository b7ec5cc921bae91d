#pragma once

// How a sparse structure keeps its books. All words are i32, and all zeros mean an empty structure.

#include <cstdint>
#include <string_view>

namespace ly::pool {

// A pointer's cell holds the number of a block in its pool. The first two blocks stay zero, so
// that reading through an inactive cell needs no branch.
constexpr int kInactive = 0;
constexpr int kBeingActivated = 1;
constexpr int kSink = 2;  ///< Takes the writes that have nowhere to go.
constexpr int kFirstBlock = 3;

/// The words of a level's state.
enum State : std::uint8_t {
  kUsed,          ///< Blocks handed out from the end of the pool, free ones included.
  kMostUsed,      ///< `kUsed` when the pool was last emptied.
  kSpare,         ///< Entries in the stack of free blocks. It may run below zero within a task.
  kHasGarbage,    ///< A cell has been deactivated since the last collection.
  kListed,        ///< Entries in the list of active cells.
  kListRevision,  ///< The `kRevision` that the list was built at.
  /// The blocks that have memory, in the pool and in its books. A pool on a GPU is all there from
  /// the start, and kernels know it without this word.
  kRoom,
  kStateWords,
};

// Code that has taken a block beyond `kRoom` reports a failure whose values, all u64, have this
// format. The host raises `kRoom` if it can, and once it could not, never again in that launch.
constexpr std::string_view kRequestFormat = "%p";
enum Request : std::uint8_t { kRoomAddress, kWantedBlock, kCapacity, kFirstTable };
/// These follow for each table that grows with the pool.
enum Table : std::uint8_t { kTableAddress, kBytesPerBlock, kTableBytes, kTableValues };

/// The words that all levels under one child of the root share.
enum Shared : std::uint8_t {
  kChanged,  ///< Something was activated or deactivated since `kRevision` last rose.
  kRevision,
  kSharedWords,
};

}  // namespace ly::pool
