#include "passes/common/guard/stray_reports.h"

#include <algorithm>
#include <map>
#include <ranges>
#include <string>
#include <tuple>

#include "ir/stray.h"
#include "ir/views.h"
#include "passes/common/guard/index_tests.h"
#include "support/format.h"

namespace ly::passes {

using namespace ir;

StrayReports::StrayReports(const Kernel& kernel) : k_(kernel) {
  choose_reporters(kernel.body);
  for (const Function& function : kernel.functions) choose_reporters(function.body);
}

// Only the first stray access of a line is heard of. One that lies between earlier ones cannot be
// the first, and the read of an update leaves it to the write.
void StrayReports::choose_reporters(const Block& block) {
  using Line = std::tuple<std::string_view, int, std::int64_t>;
  const auto line_of = [&](const Inst& access) {
    return Line{k_.where(access).file, k_.where(access).line, access.imm};
  };
  std::set<std::pair<Line, Values>> written;
  Values accesses;
  for (const Value v : block.body | std::views::reverse) {
    const Inst& inst = k_[v];
    for (const Block& region : inst.regions) choose_reporters(region);
    if (axes_to_check(k_, inst) == 0) continue;
    std::pair element{line_of(inst), to_values(ElementAccess{inst}.indices())};
    if (has(inst.op, Writes) || !written.contains(element)) accesses.push_back(v);
    if (has(inst.op, Writes)) written.insert(std::move(element));
  }
  std::map<std::pair<Line, bool>, IndexTests> covered;
  for (const Value v : accesses | std::views::reverse) {
    const bool writes = has(k_[v].op, Writes);
    const bool is_further = covered[{line_of(k_[v]), writes}].merge({k_, k_[v]});
    if (is_further && is_reported(policy_for(k_, writes))) reporters_.insert(v);
  }
}

Message stray_report(const Kernel& kernel, const Inst& access,
                     const std::vector<Type>& index_types) {
  const Array& array = kernel.array_of(access);
  const auto axes = std::span(array.axes).first(index_types.size());
  const auto comma = [](std::size_t k) { return k == 0 ? "" : ", "; };
  Message message{.where = kernel.where(access)};
  for (std::size_t k = 0; k < axes.size(); ++k) {
    message.pieces.push_back({k == 0 ? "index [" : ", ", index_types[k].scalar, "%d"});
  }
  message.pieces.push_back({strf("] is out of bounds for '{}' of shape (", array.name)});
  std::string offset;
  for (std::size_t k = 0; k < axes.size(); ++k) {
    const Quantity extent = axes[k].extent;
    message.pieces.push_back(extent.is_known()
                                 ? Message::Piece{strf("{}{}", comma(k), extent.value)}
                                 : Message::Piece{comma(k), index_types[k].scalar, "%d"});
    offset += strf("{}{}", comma(k), axes[k].first);
  }
  const std::string end = axes.size() == 1 ? ",)" : ")";
  const bool has_offset = std::ranges::any_of(axes, &Axis::first);
  message.pieces.push_back({has_offset ? strf("{0} and offset ({1}{0}", end, offset) : end});
  const bool writes = has(access.op, Writes);
  return stray_message(std::move(message), array.name, policy_for(kernel, writes), writes);
}

void StrayReports::emit(Builder& b, Value access, ValueSpan indices) {
  if (!reporters_.contains(access)) return;
  const Array& array = k_.array_of(k_[access]);
  indices = indices.first(indices.size() - static_cast<std::size_t>(array.element_axes));
  Values values = to_values(indices);
  for (std::size_t k = 0; k < indices.size(); ++k) {
    const Quantity extent = array.axes[k].extent;
    if (!extent.is_known()) values.push_back(b.quantity(b.type(indices[k]).scalar, extent));
  }
  b.report(stray_report(k_, k_[access], b.types(indices)), std::move(values));
}

}  // namespace ly::passes
