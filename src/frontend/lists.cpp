#include "frontend/lists.h"

#include "frontend/report.h"

namespace ly::frontend {

Tensor append(Emitter& e, const std::shared_ptr<const Container>& lengths,
              std::span<const Subscript> subscripts, const std::vector<Access::Component>& members,
              const std::vector<Tensor>& scalars) {
  ir::Builder& ir = e.ir();
  const auto array = [&](int number) {
    return e.kernel().arrays[static_cast<std::size_t>(number)];
  };
  const ir::Level list =
      e.kernel().levels[static_cast<std::size_t>(array(lengths->access.components[0].array).level)];
  if (scalars.size() != members.size()) {
    reject(ErrorKind::type, "a cell of {} holds {} number(s), but append got {}", list.name,
           members.size(), scalars.size());
  }
  const Place length = element(e, lengths, subscripts);
  const Tensor before = atomic(e, Binary::add, length, filled(e, Scalar::i32, {}, 1));
  const ir::Value has_room = ir.lt(before[0], ir.i32(list.longest));
  Report(strf("cannot append to {}: a list has reached its declared length of {}", list.name,
              list.longest))
      .fail_when(e, ir.bit_not(has_room));

  ir.when(has_room, [&] {
    for (std::size_t k = 0; k < members.size(); ++k) {
      if (members[k].array < 0) continue;
      const ir::Array member = array(members[k].array);
      if (promote(member.element, scalars[k].type) != member.element) {
        e.warn(strf("appending {} to {} may lose precision", name_of(scalars[k].type),
                    name_of(member.element)));
      }
      ir::Values indices = length.indices;
      indices.push_back(before[0]);
      for (std::size_t axis = 0; axis < indices.size(); ++axis) {
        indices[axis] =
            ir.add(ir.cast(Scalar::i32, indices[axis]), ir.i32(member.axes[axis].first));
      }
      for (const std::int64_t index : members[k].trailing) indices.push_back(ir.i32(index));
      ir.store(members[k].array, std::move(indices), ir.cast(member.element, scalars[k][0]));
    }
  });
  return before;
}

}  // namespace ly::frontend
