#include "frontend/subdomain.h"

#include <algorithm>

namespace ly::frontend {

ir::Value Subdomain::Axis::held_index(ir::Builder& ir, ir::Value index, bool may_be_far) const {
  const bool holds_the_seam = !is_cut() || begin < ghosts || end + ghosts > extent;
  if (!is_periodic || (!holds_the_seam && !may_be_far)) return index;
  const ir::Type type = ir.type(index);
  const ir::Value start = ir.integer(type, std::max(begin - ghosts, end - extent));
  return ir.add(ir.binary(ir::Op::mod, ir.sub(index, start), ir.integer(type, extent)), start);
}

}  // namespace ly::frontend
