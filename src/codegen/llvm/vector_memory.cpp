// Vector accesses. An inactive lane never faults, no byte is written that the source does not
// write, and only a padded buffer is read beyond the elements that are asked for.
//
// The consecutive elements that one lane accesses are its record; a column is one of them for all
// lanes. Records are moved as short vectors and transposed, which beats the gather instructions.

#include <llvm/Analysis/VectorUtils.h>
#include <llvm/IR/InlineAsm.h>

#include <algorithm>

#include "codegen/llvm/emitter.h"
#include "ir/views.h"

namespace ly::codegen {

using ir::OffsetAccess;
using ir::Op;

namespace {

/// Longer records are moved in a loop. They would not stay in registers anyway.
constexpr std::size_t kLongestUnrolledRecord = 32;
constexpr std::size_t kGroupColumns = 4;

/// How many columns of a record a loop takes. It leaves the last group, which may be short.
std::size_t rolled_columns(std::size_t count) {
  return count <= kLongestUnrolledRecord ? 0 : (count - 1) / kGroupColumns * kGroupColumns;
}

unsigned lanes_of(const llvm::Value* vector) {
  return llvm::cast<llvm::FixedVectorType>(vector->getType())->getNumElements();
}

bool is_constant_true(const llvm::Value* mask) {
  const auto* constant = llvm::dyn_cast<llvm::Constant>(mask);
  return constant != nullptr && constant->isAllOnesValue();
}

/// Whether some elements surely lie in a padded array's buffer. It holds at least all of the
/// array's.
bool is_readable(const ir::Array& array, std::int64_t first, std::int64_t count) {
  constexpr std::int64_t kWidestPiece = 4;
  const auto is_known = [](const ir::Axis& axis) { return axis.extent.is_known(); };
  const bool is_whole =
      array.block_stride == 0 && array.level < 0 && std::ranges::all_of(array.axes, is_known);
  const std::int64_t padding = kBufferPadding / byte_size(array.element);
  return array.padded && is_whole && first >= -padding &&
         first + count + kWidestPiece <= array.size() + padding;
}

}  // namespace

Emitter::Value Emitter::lane_offsets(const ir::Inst& access) {
  const Value offset = value(OffsetAccess{access}.offset());
  if (offset->getType()->isVectorTy()) return offset;
  const ir::Type type(k_.type(OffsetAccess{access}.offset()).scalar,
                      k_.type(OffsetAccess{access}.mask()).lanes);
  const ir::Inst steps{
      .op = Op::iota, .type = type, .imm = k_.integer(OffsetAccess{access}.stride()).value_or(0)};
  return b_.CreateAdd(b_.CreateVectorSplat(type.lanes, offset), emit_across_lanes(steps, {}));
}

// What inactive lanes read in place of their own elements.
Emitter::Value Emitter::safe_offsets(const ir::Inst& access) {
  const Value offset = value(OffsetAccess{access}.offset());
  if (access.op == Op::gather) {
    // The array's first elements will do. If offset 0 is as safe, neighbours can share theirs.
    const std::int64_t displacement = k_.integer(OffsetAccess{access}.displacement()).value_or(0);
    const bool shares = is_readable(k_.array_of(access), displacement, std::ssize(access.results));
    return llvm::ConstantInt::getSigned(offset->getType(), shares ? 0 : -displacement);
  }
  // This may be a private copy, which lacks the array's first elements.
  const ir::Inst lowest{
      .op = Op::first_lane, .type = Scalar::i32, .args = {OffsetAccess{access}.mask()}};
  const Value steps = b_.CreateMul(emit_operation(lowest), value(OffsetAccess{access}.stride()));
  return b_.CreateVectorSplat(k_.type(OffsetAccess{access}.mask()).lanes,
                              b_.CreateAdd(offset, b_.CreateSExt(steps, offset->getType())));
}

// Leaving a vector register costs the same for two offsets as for one.
Emitter::Values Emitter::split_offsets(Value offsets) {
  const unsigned lanes = lanes_of(offsets);
  Values parts;
  if (offsets->getType()->getScalarSizeInBits() == 64 || lanes < 4) {
    for (unsigned lane = 0; lane < lanes; ++lane)
      parts.push_back(b_.CreateExtractElement(offsets, lane));
    return parts;
  }
  llvm::Type* word = b_.getInt64Ty();
  const Value pairs = b_.CreateBitCast(offsets, llvm::FixedVectorType::get(word, lanes / 2));
  // Does nothing, but keeps LLVM from extracting each half by itself again.
  auto* opaque =
      llvm::InlineAsm::get(llvm::FunctionType::get(word, {word}, false), "", "=r,0", false);
  for (unsigned pair = 0; pair < lanes / 2; ++pair) {
    llvm::CallInst* both = b_.CreateCall(opaque, {b_.CreateExtractElement(pairs, pair)});
    both->setDoesNotAccessMemory();
    parts.push_back(b_.CreateTrunc(both, b_.getInt32Ty()));
    parts.push_back(b_.CreateAShr(both, 32));
  }
  return parts;
}

Emitter::Values Emitter::lane_addresses(const ir::Inst& access, Value offsets) {
  Values addresses;
  if (offsets->getType()->isVectorTy()) {
    for (const Value offset : split_offsets(offsets))
      addresses.push_back(element_address(access, offset));
    return addresses;
  }
  const std::int64_t stride = k_.integer(OffsetAccess{access}.stride()).value_or(0);
  for (int lane = 0; lane < k_.type(OffsetAccess{access}.mask()).lanes; ++lane) {
    addresses.push_back(element_address(access, offsets, lane * stride));
  }
  return addresses;
}

// Each run of four lanes picks from the same run of `x`, and from 4 on of `y`.
Emitter::Value Emitter::mix_fours(Value x, Value y, std::array<int, 4> pattern) {
  const int lanes = static_cast<int>(lanes_of(x));
  std::vector<int> order;
  for (int run = 0; run < lanes; run += 4) {
    for (const int pick : pattern) order.push_back(run + pick % 4 + (pick >= 4 ? lanes : 0));
  }
  return b_.CreateShuffleVector(x, y, order);
}

// Transposes four vectors within each run of four lanes.
Emitter::Values Emitter::transpose_fours(const Values& rows) {
  const Value low01 = mix_fours(rows[0], rows[1], {0, 4, 1, 5});
  const Value high01 = mix_fours(rows[0], rows[1], {2, 6, 3, 7});
  const Value low23 = mix_fours(rows[2], rows[3], {0, 4, 1, 5});
  const Value high23 = mix_fours(rows[2], rows[3], {2, 6, 3, 7});
  return {mix_fours(low01, low23, {0, 1, 4, 5}), mix_fours(low01, low23, {2, 3, 6, 7}),
          mix_fours(high01, high23, {0, 1, 4, 5}), mix_fours(high01, high23, {2, 3, 6, 7})};
}

void Emitter::for_column_groups(const Values& addresses, Value room, llvm::Type* column,
                                std::size_t count,
                                const std::function<void(const Values&, const Values&)>& body) {
  repeat({b_.getInt64(0)}, [&](const Values& state) -> Values {
    Values shifted;
    for (const Value address : addresses) {
      shifted.push_back(b_.CreateGEP(column->getScalarType(), address, state[0]));
    }
    Values cells;
    for (std::size_t k = 0; k < kGroupColumns; ++k) {
      cells.push_back(b_.CreateConstGEP1_64(column, b_.CreateGEP(column, room, state[0]), k));
    }
    body(shifted, cells);
    const Value next = b_.CreateAdd(state[0], b_.getInt64(kGroupColumns));
    return {b_.CreateICmpNE(next, b_.getInt64(count)), next};
  });
}

Emitter::Values Emitter::read_records(const ir::Inst& access, const Values& addresses) {
  const ir::Array& array = k_.array_of(access);
  const std::size_t rolled = rolled_columns(access.results.size());
  if (rolled == 0) return read_columns(array, addresses, access.results.size());
  llvm::Type* column = storage_type(k_.type(access.results[0]));
  const Value room = spill_room(llvm::ArrayType::get(column, rolled));
  for_column_groups(addresses, room, column, rolled, [&](const Values& from, const Values& cells) {
    const Values group = read_columns(array, from, kGroupColumns);
    for (std::size_t k = 0; k < kGroupColumns; ++k) store(group[k], cells[k]);
  });
  Values rest;
  for (const Value address : addresses) {
    rest.push_back(b_.CreateConstGEP1_64(column->getScalarType(), address, rolled));
  }
  Values columns = read_columns(array, rest, access.results.size() - rolled);
  columns.insert(columns.begin(), rolled, nullptr);
  for (std::size_t k = 0; k < rolled; ++k) {
    columns[k] = load(column, b_.CreateConstGEP1_64(column, room, k));
    cut_long_block();
  }
  release_spills();
  return columns;
}

Emitter::Values Emitter::read_columns(const ir::Array& array, const Values& addresses,
                                      std::size_t count) {
  llvm::Type* element = storage_type(array.element);
  const auto lanes = static_cast<unsigned>(addresses.size());
  const int size = byte_size(array.element);
  Values columns;
  const auto piece = [&](unsigned lane, llvm::Type* type) {
    return load(type, b_.CreateConstGEP1_64(element, addresses[lane], columns.size()));
  };
  while (columns.size() < count) {
    const std::size_t left = count - columns.size();
    Values more;
    if (size == 4 && lanes >= 4 && left >= (array.padded ? 3 : 4)) {
      for (unsigned row = 0; row < 4; ++row) {
        Values records;
        for (unsigned lane = row; lane < lanes; lane += 4) {
          records.push_back(piece(lane, llvm::FixedVectorType::get(element, 4)));
        }
        more.push_back(records.size() == 1 ? records[0] : llvm::concatenateVectors(b_, records));
      }
      more = transpose_fours(more);
    } else if (size == 4 && lanes >= 4 && left >= 2) {
      // The first two lanes of each run of four go to one vector, and the last two to another.
      llvm::Type* pair = b_.getDoubleTy();
      Values halves(2, llvm::PoisonValue::get(llvm::FixedVectorType::get(pair, lanes / 2)));
      for (unsigned lane = 0; lane < lanes; ++lane) {
        const Value at = b_.CreateConstGEP1_64(element, addresses[lane], columns.size());
        Value& half = halves[lane / 2 % 2];
        half = b_.CreateInsertElement(half, b_.CreateAlignedLoad(pair, at, llvm::Align(4)),
                                      lane / 4 * 2 + lane % 2);
      }
      for (Value& half : halves)
        half = b_.CreateBitCast(half, llvm::FixedVectorType::get(element, lanes));
      more = {mix_fours(halves[0], halves[1], {0, 2, 4, 6}),
              mix_fours(halves[0], halves[1], {1, 3, 5, 7})};
    } else if (size >= 4 && left >= 2) {
      Values records;
      for (unsigned lane = 0; lane < lanes; ++lane) {
        records.push_back(piece(lane, llvm::FixedVectorType::get(element, 2)));
      }
      const Value pairs = llvm::concatenateVectors(b_, records);
      for (const unsigned first : {0U, 1U}) {
        more.push_back(b_.CreateShuffleVector(pairs, llvm::createStrideMask(first, 2, lanes)));
      }
    } else {
      Value column = llvm::PoisonValue::get(llvm::FixedVectorType::get(element, lanes));
      for (unsigned lane = 0; lane < lanes; ++lane) {
        column = b_.CreateInsertElement(column, piece(lane, element), lane);
      }
      more = {column};
    }
    columns.insert(columns.end(), more.begin(), more.end());
  }
  return columns;
}

// One wide load from the first element that any lane wants to the last, and a shuffle a column.
Emitter::Values Emitter::read_interleaved(const ir::Inst& access, std::int64_t stride) {
  const ir::Array& array = k_.array_of(access);
  const int lanes = k_.type(OffsetAccess{access}.mask()).lanes;
  const std::int64_t count = std::ssize(access.results);
  const std::int64_t lowest = std::min<std::int64_t>(0, stride * (lanes - 1));
  std::int64_t span = std::abs(stride) * (lanes - 1) + count;
  if (array.padded) span = (span + lanes - 1) / lanes * lanes;
  auto* type = llvm::FixedVectorType::get(storage_type(array.element), static_cast<unsigned>(span));
  const Value whole =
      load(type, element_address(access, value(OffsetAccess{access}.offset()), lowest));
  Values columns;
  for (std::int64_t column = 0; column < count; ++column) {
    std::vector<int> picks(static_cast<std::size_t>(lanes));
    for (int lane = 0; lane < lanes; ++lane)
      picks[lane] = static_cast<int>(lane * stride + column - lowest);
    columns.push_back(b_.CreateShuffleVector(whole, picks));
  }
  return columns;
}

Emitter::Values Emitter::read_from_table(const ir::Inst& gather) {
  constexpr unsigned kWords = 8;
  constexpr std::int64_t kMostPermutations = 4;
  const ir::Array& array = k_.array_of(gather);
  const Value offsets = value(OffsetAccess{gather}.offset());
  const auto is_plain = [](const ir::Axis& axis) {
    return axis.digits.size() == 1 && axis.digits[0].stride.is_known() &&
           axis.digits[0].stride.value >= 0;
  };
  if (gather.op != Op::gather || machine_.vector_bits < 32 * static_cast<int>(kWords) ||
      lanes_of(offsets) % kWords != 0 || offsets->getType()->getScalarSizeInBits() != 32 ||
      byte_size(array.element) != 4 || !is_readable(array, 0, 1) ||
      !std::ranges::all_of(array.axes, is_plain)) {
    return {};
  }
  std::int64_t last = 0;
  for (const ir::Axis& axis : array.axes)
    last += (axis.extent.value - 1) * axis.digits[0].stride.value;
  const std::int64_t registers = last / kWords + 1;
  if (registers * std::ssize(gather.results) > kMostPermutations) return {};

  llvm::Type* words = llvm::FixedVectorType::get(b_.getInt32Ty(), kWords);
  const std::int64_t displacement = k_.integer(OffsetAccess{gather}.displacement()).value_or(0);
  const auto constant = [&](std::int64_t n) { return llvm::ConstantInt::getSigned(words, n); };
  Values columns;
  for (std::int64_t column = 0; column < std::ssize(gather.results); ++column) {
    Values parts;
    for (unsigned lane = 0; lane < lanes_of(offsets); lane += kWords) {
      const Value order =
          b_.CreateAdd(b_.CreateShuffleVector(offsets, llvm::createSequentialMask(lane, kWords, 0)),
                       constant(displacement + column));
      Value found = nullptr;
      for (std::int64_t first = 0; first <= last; first += kWords) {
        const Value row =
            load(words, element_address(gather, b_.getInt32(0), first - displacement));
        const Value picked = permute(row, order);
        found = first == 0
                    ? picked
                    : b_.CreateSelect(b_.CreateICmpSGE(order, constant(first)), picked, found);
      }
      parts.push_back(found);
    }
    columns.push_back(
        b_.CreateBitCast(parts.size() == 1 ? parts[0] : llvm::concatenateVectors(b_, parts),
                         storage_type(k_.type(gather.results[0]))));
  }
  return columns;
}

void Emitter::emit_vector_read(const ir::Inst& access) {
  const ir::Array& array = k_.array_of(access);
  const ir::Type type = k_.type(access.results[0]);
  const Value offset = value(OffsetAccess{access}.offset());
  const Value mask = value(OffsetAccess{access}.mask());
  const std::int64_t stride = k_.integer(OffsetAccess{access}.stride()).value_or(0);
  const std::int64_t count = std::ssize(access.results);
  const int size = byte_size(array.element);
  const bool linear = access.op == Op::vread;
  // Some lane is active, so the others of a linear access fall at worst into the padding.
  const std::int64_t reach = ((std::abs(stride) + 1) * type.lanes + count) * size;
  const bool all_safe =
      is_constant_true(mask) || (linear && array.padded && reach <= kBufferPadding);

  Values columns = read_from_table(access);
  if (linear && stride == 1 && (all_safe || (machine_.has_masked_moves && size >= 4))) {
    for (std::int64_t i = 0; i < count; ++i) {
      const Value address = element_address(access, offset, i);
      llvm::Type* stored = storage_type(type);
      columns.push_back(all_safe
                            ? load(stored, address)
                            : b_.CreateMaskedLoad(stored, address, llvm::Align(size), as_bits(mask),
                                                  llvm::Constant::getNullValue(stored)));
    }
  } else if (columns.empty()) {
    const auto read_all = [&] {
      const bool is_close = std::abs(stride) <= 3 || (stride == 4 && (count <= 2 || size != 4));
      return linear && is_close ? read_interleaved(access, stride)
                                : read_records(access, lane_addresses(access, offset));
    };
    const auto read_active = [&] {
      const Value offsets =
          b_.CreateSelect(as_bits(mask), lane_offsets(access), safe_offsets(access));
      return read_records(access, lane_addresses(access, offsets));
    };
    columns = all_safe                          ? read_all()
              : linear && std::abs(stride) <= 4 ? branch(all_set(mask), read_all, read_active)
                                                : read_active();
  }
  for (std::size_t i = 0; i < access.results.size(); ++i) {
    made_[access.results[i]] = from_storage(columns[i], type);
  }
}

void Emitter::write_all_lanes(const ir::Inst& access, const Values& columns) {
  const Value offset = value(OffsetAccess{access}.offset());
  const unsigned lanes = lanes_of(columns[0]);
  const auto count = static_cast<unsigned>(columns.size());
  llvm::Type* element = columns[0]->getType()->getScalarType();
  const bool by_fours = element->getScalarSizeInBits() == 32 && lanes >= 4;
  const bool is_dense =
      access.op == Op::vwrite && k_.is_integer(OffsetAccess{access}.stride(), count);
  const bool streams = (access.flags & ir::NonTemporal) != 0;
  if (is_dense && (streams || count <= 3 || (count == 4 && !by_fours))) {
    const Value joined = count == 1
                             ? columns[0]
                             : b_.CreateShuffleVector(llvm::concatenateVectors(b_, columns),
                                                      llvm::createInterleaveMask(lanes, count));
    if (!streams) return store(joined, element_address(access, offset));
    const unsigned column_bytes = lanes * element->getScalarSizeInBits() / 8;
    b_.CreateAlignedStore(joined, element_address(access, offset),
                          llvm::Align(std::min(column_bytes, 64U)))
        ->setMetadata(
            llvm::LLVMContext::MD_nontemporal,
            llvm::MDNode::get(b_.getContext(), llvm::ConstantAsMetadata::get(b_.getInt32(1))));
    return;
  }
  Values addresses = lane_addresses(access, offset);
  const std::size_t rolled = rolled_columns(count);
  if (rolled != 0) {
    llvm::Type* column = columns[0]->getType();
    const Value room = spill_room(llvm::ArrayType::get(column, rolled));
    for (std::size_t k = 0; k < rolled; ++k) {
      store(columns[k], b_.CreateConstGEP1_64(column, room, k));
      cut_long_block();
    }
    for_column_groups(addresses, room, column, rolled, [&](const Values& to, const Values& cells) {
      Values group;
      for (const Value cell : cells) group.push_back(load(column, cell));
      write_columns(to, group);
    });
    release_spills();
    for (Value& address : addresses) address = b_.CreateConstGEP1_64(element, address, rolled);
  }
  write_columns(addresses, {columns.begin() + static_cast<std::ptrdiff_t>(rolled), columns.end()});
}

void Emitter::write_columns(const Values& addresses, const Values& columns) {
  const unsigned lanes = lanes_of(columns[0]);
  const auto count = static_cast<unsigned>(columns.size());
  llvm::Type* element = columns[0]->getType()->getScalarType();
  const bool by_fours = element->getScalarSizeInBits() == 32 && lanes >= 4;
  for (unsigned done = 0; done < count;) {
    const bool four = by_fours && count - done >= 4;
    const auto first = columns.begin() + done;
    const Values rows = four ? transpose_fours({first, first + 4}) : Values{};
    for (unsigned lane = 0; lane < lanes; ++lane) {
      const Value piece = four ? b_.CreateShuffleVector(
                                     rows[lane % 4], llvm::createSequentialMask(lane / 4 * 4, 4, 0))
                               : b_.CreateExtractElement(*first, lane);
      store(piece, b_.CreateConstGEP1_64(element, addresses[lane], done));
    }
    done += four ? 4 : 1;
  }
}

void Emitter::write_active_lanes(const ir::Inst& access, const Values& columns) {
  const Value offsets = lane_offsets(access);
  const Value offset_room = spill(offsets);
  Values rooms;
  for (const Value column : columns) rooms.push_back(spill(column));
  const auto lane_of = [&](Value vector, Value room, Value lane) {
    llvm::Type* element = vector->getType()->getScalarType();
    return load(element, b_.CreateGEP(element, room, lane));
  };
  for_active_lanes(value(OffsetAccess{access}.mask()), [&](Value lane) {
    const Value offset = lane_of(offsets, offset_room, lane);
    for (std::size_t i = 0; i < columns.size(); ++i) {
      store(lane_of(columns[i], rooms[i], lane),
            element_address(access, offset, static_cast<std::int64_t>(i)));
    }
  });
  release_spills();
}

void Emitter::emit_vector_write(const ir::Inst& access) {
  const Value mask = value(OffsetAccess{access}.mask());
  const int size = byte_size(k_.array_of(access).element);
  Values columns;
  for (const ir::Value column : OffsetAccess{access}.values()) {
    columns.push_back(to_storage(value(column), k_.type(column)));
  }
  const bool linear = access.op == Op::vwrite;
  const bool can_mask = linear && columns.size() == 1 &&
                        k_.is_integer(OffsetAccess{access}.stride(), 1) &&
                        machine_.has_masked_moves && size >= 4;
  const auto write_all = [&] {
    write_all_lanes(access, columns);
    return Values{};
  };
  const auto write_active = [&] {
    if (can_mask) {
      b_.CreateMaskedStore(columns[0],
                           element_address(access, value(OffsetAccess{access}.offset())),
                           llvm::Align(size), as_bits(mask));
    } else {
      write_active_lanes(access, columns);
    }
    return Values{};
  };
  // Without mask registers a masked store is many times slower than a whole one.
  if (is_constant_true(mask) || (linear && !(can_mask && machine_.has_mask_registers))) {
    branch(all_set(mask), write_all, write_active);
  } else {
    write_active();
  }
}

}  // namespace ly::codegen
