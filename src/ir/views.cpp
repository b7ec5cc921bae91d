#include "ir/views.h"

#include "support/error.h"

namespace ly::ir {

void wrong_view(const Inst& inst, const char* view) {
  LY_BUG("a '{}' of {} operands is no {}", info(inst.op).name, inst.args.size(), view);
}

}  // namespace ly::ir
