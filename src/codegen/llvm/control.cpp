// Blocks, branches and loops.

#include <llvm/IR/MDBuilder.h>
#include <algorithm>

#include "codegen/llvm/emitter.h"
#include "codegen/llvm/instruction_marks.h"
#include "ir/views.h"

namespace ly::codegen {

using ir::Op;

Emitter::Values Emitter::emit_block(const ir::Block& block) {
  if (emit_in_pieces(block)) return values(block.yields);
  for (const ir::Value v : block.body) {
    emit_instruction(v);
    cut_long_block();
  }
  return values(block.yields);
}

// LLVM selects and schedules a block in time that grows with the square of its length.
void Emitter::cut_long_block() {
  constexpr int kLongestBlock = 256;
  if (std::exchange(counted_block_, b_.GetInsertBlock()) != b_.GetInsertBlock()) block_length_ = 0;
  if (++block_length_ < kLongestBlock) return;
  llvm::BasicBlock* next = new_block();
  llvm::BlockAddress::get(next);  // A block whose address is taken is not merged again.
  b_.CreateBr(next);
  b_.SetInsertPoint(next);
}

ir::Value Emitter::mark(ir::Value v) {
  if (marks != nullptr) marks->mark(b_, v);
  return std::exchange(marked_, v);
}

void Emitter::emit_instruction(ir::Value v) {
  const ir::Inst& inst = k_[v];
  const ir::Value outer = mark(v);
  if (signals_.sent.contains(&inst)) b_.CreateFence(llvm::AtomicOrdering::Release);
  switch (inst.op) {
    case Op::if_:
      bind(inst.results,
           branch(
               value(ir::If{inst}.condition()), [&] { return emit_block(ir::If{inst}.then()); },
               [&] { return emit_block(ir::If{inst}.otherwise()); },
               (inst.flags & ir::Unlikely) != 0));
      break;
    case Op::while_:
      bind(inst.results, repeat(values(inst.args), [&](const Values& state) {
             bind(inst.body().params, state);
             return emit_block(inst.body());
           }));
      break;
    case Op::for_: emit_for(inst); break;
    case Op::each_lane: emit_each_lane(inst); break;
    case Op::call: emit_call(inst); break;
    case Op::print:
    case Op::fail: emit_report(inst); break;
    case Op::get:
    case Op::set:
    case Op::accumulate: made_[v] = emit_variable_access(inst); break;
    case Op::enqueue: emit_enqueue(inst); break;
    case Op::vget: made_[v] = emit_queue_read(inst); break;
    case Op::read:
    case Op::write:
    case Op::modify: emit_scalar_access(inst); break;
    case Op::compare_exchange: made_[v] = emit_compare_exchange(inst); break;
    case Op::vread:
    case Op::gather: emit_vector_read(inst); break;
    case Op::vwrite:
    case Op::scatter: emit_vector_write(inst); break;
    default: made_[v] = emit_operation(inst);
  }
  if (signals_.received.contains(&inst)) b_.CreateFence(llvm::AtomicOrdering::Acquire);
  mark(outer);
}

llvm::BasicBlock* Emitter::new_block() {
  return llvm::BasicBlock::Create(b_.getContext(), "", b_.GetInsertBlock()->getParent());
}

Emitter::Values Emitter::branch(Value condition, const std::function<Values()>& then,
                                const std::function<Values()>& otherwise, bool unlikely) {
  if (const auto* known = llvm::dyn_cast<llvm::ConstantInt>(condition)) {
    return known->isOne() ? then() : otherwise();
  }
  llvm::BasicBlock* test = b_.GetInsertBlock();
  const auto arm = [&](const std::function<Values()>& fill) {
    llvm::BasicBlock* first = new_block();
    b_.SetInsertPoint(first);
    Values yields = fill();
    return std::tuple{first, b_.GetInsertBlock(), std::move(yields)};
  };
  const auto [then_first, then_last, then_values] = arm(then);
  auto [else_first, else_last, else_values] = arm(otherwise);
  llvm::BasicBlock* after = else_first;
  if (else_first->empty()) {
    else_last = test;
  } else {
    after = new_block();
    b_.CreateBr(after);
  }
  b_.SetInsertPoint(then_last);
  b_.CreateBr(after);
  b_.SetInsertPoint(test);
  b_.CreateCondBr(
      condition, then_first, else_first,
      unlikely ? llvm::MDBuilder(b_.getContext()).createBranchWeights(1, 2000) : nullptr);
  b_.SetInsertPoint(after);
  Values results;
  for (std::size_t i = 0; i < then_values.size(); ++i) {
    llvm::PHINode* phi = b_.CreatePHI(then_values[i]->getType(), 2);
    phi->addIncoming(then_values[i], then_last);
    phi->addIncoming(else_values[i], else_last);
    results.push_back(phi);
  }
  return results;
}

Emitter::Values Emitter::repeat(const Values& initial,
                                const std::function<Values(const Values&)>& body) {
  llvm::BasicBlock* before = b_.GetInsertBlock();
  llvm::BasicBlock* head = new_block();
  b_.CreateBr(head);
  b_.SetInsertPoint(head);
  Values state;
  for (const Value first : initial) state.push_back(b_.CreatePHI(first->getType(), 2));
  Values next = body(state);
  for (std::size_t i = 0; i < state.size(); ++i) {
    auto* phi = llvm::cast<llvm::PHINode>(state[i]);
    phi->addIncoming(initial[i], before);
    phi->addIncoming(next[i + 1], b_.GetInsertBlock());
  }
  llvm::BasicBlock* after = new_block();
  b_.CreateCondBr(next[0], head, after);
  b_.SetInsertPoint(after);
  next.erase(next.begin());
  return next;
}

void Emitter::emit_for(const ir::Inst& loop) {
  const ir::For range{loop};
  const Value begin = value(range.begin());
  const Value end = value(range.end());
  const Value step = value(range.step());
  const auto iteration = [&](const Values& state) {
    bind(loop.body().params, state);
    Values next = emit_block(loop.body());
    const Value index = b_.CreateAdd(state[0], step);
    // Past the last iteration the index may overflow, so a longer step compares what is left.
    const Value more = k_.is_integer(range.step(), 1)
                           ? b_.CreateICmpNE(index, end)
                           : b_.CreateICmpUGT(b_.CreateSub(end, state[0]), step);
    next[0] = k_.is_integer(range.continues(), 1) ? more : b_.CreateAnd(next[0], more);
    next.insert(next.begin() + 1, index);
    return next;
  };
  const auto run = [&] {
    Values state = values(range.initial());
    state.insert(state.begin(), begin);
    state = repeat(state, iteration);
    state.erase(state.begin());
    return state;
  };
  bind(loop.results,
       branch(b_.CreateICmpSLT(begin, end), run, [&] { return values(range.initial()); }));
}

void Emitter::for_active_lanes(Value mask, const std::function<void(Value lane)>& body) {
  const unsigned lanes = llvm::cast<llvm::FixedVectorType>(mask->getType())->getNumElements();
  const Value one = b_.getInt64(1);
  if (llvm::isa<llvm::Constant>(mask)) {
    if (llvm::cast<llvm::Constant>(mask)->isAllOnesValue()) {
      repeat({b_.getInt64(0)}, [&](const Values& state) -> Values {
        body(state[0]);
        const Value next = b_.CreateAdd(state[0], one);
        return {b_.CreateICmpNE(next, b_.getInt64(lanes)), next};
      });
      return;
    }
  }
  const Value bits = b_.CreateBitCast(as_bits(mask), b_.getIntNTy(lanes));
  repeat({b_.CreateZExt(bits, b_.getInt64Ty())}, [&](const Values& state) -> Values {
    body(b_.CreateBinaryIntrinsic(llvm::Intrinsic::cttz, state[0], b_.getTrue()));
    const Value rest = b_.CreateAnd(state[0], b_.CreateSub(state[0], one));
    return {b_.CreateIsNotNull(rest), rest};
  });
}

Emitter::Value Emitter::spill_room(llvm::Type* type) {
  const auto unused = free_spills_.find(type);
  if (unused == free_spills_.end()) return used_spills_.emplace_back(allocate(type));
  used_spills_.push_back(llvm::cast<llvm::AllocaInst>(unused->second));
  free_spills_.erase(unused);
  return used_spills_.back();
}

Emitter::Value Emitter::spill(Value vector) {
  const Value room = spill_room(vector->getType());
  store(vector, room);
  return room;
}

void Emitter::release_spills() {
  for (llvm::AllocaInst* room : used_spills_) free_spills_.emplace(room->getAllocatedType(), room);
  used_spills_.clear();
}

void Emitter::emit_each_lane(const ir::Inst& loop) {
  const ir::Block& body = loop.body();
  ir::walk(k_, body, [&](ir::Value, const ir::Inst& inst) {
    if (inst.op != Op::extract) return;
    const ir::Value vector = ir::Extract{inst}.vector();
    if (!spilled_.contains(vector))
      spilled_[vector] = spill(to_storage(value(vector), k_.type(vector)));
  });
  Values rooms;
  for (const ir::Value result : loop.results)
    rooms.push_back(spill_room(storage_type(k_.type(result))));
  const auto run_lane = [&](Value lane) {
    made_[ir::EachLane{loop}.lane()] = b_.CreateTrunc(lane, b_.getInt32Ty());
    const Values yields = emit_block(body);
    for (std::size_t i = 0; i < yields.size(); ++i) {
      const Value stored = to_storage(yields[i], k_.type(body.yields[i]));
      store(stored, b_.CreateGEP(stored->getType(), rooms[i], lane));
    }
  };
  for_active_lanes(value(ir::EachLane{loop}.mask()), run_lane);
  for (std::size_t i = 0; i < rooms.size(); ++i) {
    const ir::Type type = k_.type(loop.results[i]);
    made_[loop.results[i]] = from_storage(load(storage_type(type), rooms[i]), type);
  }
  spilled_.clear();
  release_spills();
}

}  // namespace ly::codegen
