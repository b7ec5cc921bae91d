// LLVM's time grows faster than a function's size, so a giant block is cut into pieces that are
// functions of their own. A value that crosses a cut is stored once, in a frame that they share.

#include <set>

#include "codegen/llvm/emitter.h"
#include "ir/views.h"
#include "support/format.h"

namespace ly::codegen {
namespace {

// In instructions. A region weighs more, since register allocation also grows with the blocks.
constexpr std::int64_t kRegionWeight = 8;
constexpr std::size_t kColumnsPerWeight = 8;
constexpr std::int64_t kLargestWhole = 2400;
constexpr std::int64_t kLargestPiece = 600;
constexpr std::int64_t kSmallestPiece = 60;

}  // namespace

std::int64_t Emitter::weigh(const ir::Block& block) {
  std::int64_t total = 0;
  for (const ir::Value v : block.body) {
    weights_[v] = k_[v].op == ir::Op::gather || k_[v].op == ir::Op::scatter ? kRegionWeight : 1;
    if (is_array_access(k_[v])) weights_[v] += ir::OffsetAccess{k_[v]}.count() / kColumnsPerWeight;
    for (const ir::Block& region : k_[v].regions) weights_[v] += kRegionWeight + weigh(region);
    total += weights_[v];
  }
  return total;
}

bool Emitter::emit_in_pieces(const ir::Block& block) {
  std::int64_t weight = 0;
  for (const ir::Value v : block.body) weight += weights_[v];
  if (weight <= kLargestWhole || !spilled_.empty()) return false;

  std::set<ir::Value> stored;
  ir::Block piece;
  weight = 0;
  const auto finish_piece = [&] {
    if (weight >= kSmallestPiece) {
      call_piece(piece, stored);
    } else {
      for (const ir::Value v : piece.body) emit_instruction(v);
    }
    piece.body.clear();
    weight = 0;
  };
  for (const ir::Value v : block.body) {
    if (weight + weights_[v] > kLargestPiece) finish_piece();
    if (weights_[v] > kLargestWhole) {
      emit_instruction(v);  // Its own regions are cut.
    } else {
      piece.body.push_back(v);
      weight += weights_[v];
    }
  }
  finish_piece();
  return true;
}

Emitter::Value Emitter::frame_cell(ir::Value v) {
  const auto [entry, is_new] = cells_.try_emplace(v);
  if (is_new) {
    const std::uint64_t size = module_.getDataLayout().getTypeAllocSize(cell_type(v));
    entry->second = llvm::alignTo(frame_bytes_, std::min(size, register_alignment().value()));
    frame_bytes_ = entry->second + size;
  }
  if (frame_ == nullptr) {
    llvm::AllocaInst* room = entry_.CreateAlloca(b_.getInt8Ty(), b_.getInt64(0));
    room->setAlignment(register_alignment());
    frame_ = room;
  }
  return b_.CreateConstGEP1_64(b_.getInt8Ty(), frame_, entry->second);
}

// A variable's cell holds its address.
llvm::Type* Emitter::cell_type(ir::Value v) {
  return k_[v].op == ir::Op::var ? b_.getPtrTy() : type_of(k_.type(v));
}

Emitter::Value Emitter::from_frame(ir::Value v) {
  return b_.CreateAlignedLoad(cell_type(v), frame_cell(v), llvm::Align(1));
}

void Emitter::to_frame(ir::Value v) {
  const Value made = value(v);
  b_.CreateAlignedStore(made, frame_cell(v), llvm::Align(1));
  cut_long_block();
}

void Emitter::call_piece(const ir::Block& block, std::set<ir::Value>& stored) {
  std::map<ir::Value, std::uint32_t> uses_inside;
  ir::for_each_use(k_, block, [&](ir::Value v) { ++uses_inside[v]; });
  for (const auto& entry : uses_inside) {
    const ir::Value v = entry.first;
    if ((made_[v] != nullptr || k_[v].op == ir::Op::var) && stored.insert(v).second) to_frame(v);
  }
  Piece piece{.block = block, .function = nullptr};
  for (const ir::Value v : block.body) {
    for (const ir::Value defined : k_[v].results.empty() ? ir::Values{v} : k_[v].results) {
      if (uses_[defined] == uses_inside[defined]) continue;
      frame_cell(defined);
      piece.block.yields.push_back(defined);
    }
  }
  piece.function = declare(strf("piece{}", module_.size()), b_.getVoidTy(), {b_.getPtrTy()});
  piece.function->setLinkage(llvm::GlobalValue::InternalLinkage);
  llvm::Function* caller = b_.GetInsertBlock()->getParent();
  const Value frame = frame_ != nullptr ? frame_ : llvm::ConstantPointerNull::get(b_.getPtrTy());
  b_.CreateCall(piece.function, {caller->getArg(0), caller->getArg(1), frame});
  pieces_.push_back(std::move(piece));
}

void Emitter::emit_pieces() {
  if (frame_ != nullptr)
    llvm::cast<llvm::AllocaInst>(frame_)->setOperand(0, b_.getInt64(frame_bytes_));
  for (const Piece& piece : pieces_) {
    ir::for_each_use(k_, piece.block, [&](ir::Value v) { made_[v] = nullptr; });
    open_function(piece.function);
    frame_ = piece.function->getArg(2);
    emit_block(piece.block);
    for (const ir::Value output : piece.block.yields) to_frame(output);
    b_.CreateRetVoid();
    close_function();
  }
  pieces_.clear();
  cells_.clear();
  frame_ = nullptr;
  frame_bytes_ = 0;
}

}  // namespace ly::codegen
