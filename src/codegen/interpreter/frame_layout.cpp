#include "codegen/interpreter/frame_layout.h"

#include <algorithm>

namespace ly::codegen::interpreter {

using namespace ir;

namespace {

template <class Number>
Number rounded_up(Number bytes, Number unit) {
  return (bytes + unit - 1) / unit * unit;
}

}  // namespace

Offset room_for(Type type) {
  if (!type.is_vector()) return kWordBytes;
  const int lanes = std::max<int>(type.lanes, kChunkLanes);
  return rounded_up<Offset>(lanes * byte_size(type.scalar), kRowBytes);
}

Offset entry_bytes(Type type) { return type.is_vector() ? room_for(type) : byte_size(type.scalar); }

FrameLayout::FrameLayout(const Kernel& kernel)
    : k_(kernel),
      places_(kernel),
      placed_in_(kernel),
      depths_(kernel),
      last_users_(kernel),
      first_leases_(kernel) {}

bool FrameLayout::begin(Routine& routine, const Block& body) {
  routine_ = &routine;
  routine.slot_count = k_.slot_count;
  routine.first_constant = rounded_up(kFirstSlot + kWordBytes * (k_.slot_count + 1), kRowBytes);
  routine.constants.assign(kMostLanes, std::byte{1});
  variables_.clear();
  visits_.assign(k_.functions.size(), Visit::none);
  functions_.clear();
  recurses_ = false;
  leases_.clear();
  begin_function();

  survey(body, {});
  end_ = routine.first_constant + routine.constants.size();
  for (const Value variable : variables_) {
    bind(variable, reserve(k_[variable].imm * entry_bytes(k_.type(variable))));
  }
  return !recurses_;
}

void FrameLayout::begin_function() {
  for (std::vector<Offset>& places : free_) places.clear();
}

void FrameLayout::survey(const Block& block, Value parent) {
  const auto depth = static_cast<std::uint32_t>(statements_.size());
  statements_.emplace_back();
  for (const Value param : block.params) depths_[param] = depth;
  for (const Value v : block.body) {
    const Inst& inst = k_[v];
    statements_[depth] = v;
    first_leases_[v] = 0;
    for (const Value arg : inst.args) note_use(arg);
    for (const Block& region : inst.regions) survey(region, v);
    if (inst.op == Op::iota) add_constant(v);
    if (inst.op == Op::call) {
      const auto callee = static_cast<std::size_t>(inst.imm);
      recurses_ |= visits_[callee] == Visit::open;
      if (visits_[callee] == Visit::none) {
        visits_[callee] = Visit::open;
        survey(k_.functions[callee].body, {});
        visits_[callee] = Visit::done;
        functions_.push_back(callee);
      }
    }
    for (const Value defined : inst.results.empty() ? ValueSpan(&v, 1) : inst.results) {
      depths_[defined] = depth;
      last_users_[defined] = v;
    }
  }
  statements_[depth] = parent;
  for (const Value yielded : block.yields) note_use(yielded);
  statements_.pop_back();
}

void FrameLayout::note_use(Value v) {
  const Inst& inst = k_[v];
  if (!has(inst.op, Floating)) {
    last_users_[v] = statements_[depths_[v]];
  } else if (std::exchange(placed_in_[v], routine_) != routine_) {
    if (inst.op == Op::arg) {
      places_[v] = kFirstSlot + kWordBytes * static_cast<Offset>(inst.imm);
    } else if (inst.op == Op::var) {
      variables_.push_back(v);
    } else {
      add_constant(v);
    }
  }
}

// An undefined scalar is 0, as in machine code.
void FrameLayout::add_constant(Value v) {
  const Inst& inst = k_[v];
  std::vector<std::byte>& pool = routine_->constants;
  const std::size_t room = room_for(inst.type);
  const std::size_t start = rounded_up(pool.size(), std::min<std::size_t>(room, kRowBytes));
  pool.resize(start + room);
  const auto size = static_cast<std::size_t>(byte_size(inst.type.scalar));
  for (std::size_t lane = 0; lane < inst.type.lanes && inst.op != Op::undef; ++lane) {
    const Bits bits = static_cast<Bits>(inst.imm) * (inst.op == Op::iota ? lane : 1);
    std::memcpy(&pool[start + lane * size], &bits, size);
  }
  bind(v, routine_->first_constant + static_cast<Offset>(start));
}

Offset FrameLayout::reserve(std::uint64_t bytes) {
  const std::uint64_t start =
      rounded_up<std::uint64_t>(end_, bytes <= kWordBytes ? kWordBytes : kRowBytes);
  end_ = start + bytes;
  return static_cast<Offset>(start);
}

Offset FrameLayout::take(Type type) {
  std::vector<Offset>& places = free_.at(room_for(type) / kRowBytes);
  if (places.empty()) return reserve(room_for(type));
  const Offset place = places.back();
  places.pop_back();
  return place;
}

void FrameLayout::lease(Offset place, Type type, Value until) {
  if (!until) return;
  leases_.push_back({place, room_for(type), first_leases_[until]});
  first_leases_[until] = static_cast<std::uint32_t>(leases_.size());
}

Offset FrameLayout::borrow(Type type, Value statement) {
  const Offset place = take(type);
  lease(place, type, statement);
  return place;
}

Offset FrameLayout::define(Value v, Offset place) {
  lease(place, k_.type(v), last_users_[v]);
  return bind(v, place);
}

Offset FrameLayout::bind(Value v, Offset place) {
  routine_->places.emplace_back(v, place);
  return places_[v] = place;
}

void FrameLayout::finish(Value statement) {
  for (std::uint32_t n = first_leases_[statement]; n != 0; n = leases_[n - 1].next) {
    free_[leases_[n - 1].bytes / kRowBytes].push_back(leases_[n - 1].place);
  }
}

}  // namespace ly::codegen::interpreter
