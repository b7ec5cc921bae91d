#include "distribute/clusters.h"

#include <algorithm>
#include <tuple>

#include "ir/views.h"

namespace ly::distribute {
namespace {

using ir::Op;
using ir::Value;

Clustered::Axis split_index(const ir::Kernel& kernel, Value index) {
  Clustered::Axis axis{index};
  while (kernel[axis.base].op == Op::add || kernel[axis.base].op == Op::sub) {
    const ir::Binary sum{kernel[axis.base]};
    const std::optional<std::int64_t> step = kernel.integer(sum.rhs());
    if (!step || *step < INT16_MIN || *step > INT16_MAX) break;
    axis.offset += kernel[axis.base].op == Op::add ? *step : -*step;
    axis.base = sum.lhs();
  }
  return axis;
}

void add_clusters(const ir::Block& block, const Outline& outline, Forms& forms,
                  std::map<Value, Clustered>& found) {
  const ir::Kernel& kernel = outline.kernel;
  std::map<std::tuple<int, int, ir::Values>, ir::Values> clusters;
  int stretch = 0;  // An exit may end one.
  for (const Value v : block.body) {
    for (const ir::Block& region : kernel[v].regions) {
      add_clusters(region, outline, forms, found);
      ir::walk(kernel, region,
               [&](Value, const ir::Inst& inst) { stretch += ir::is_exit(inst.op); });
    }
    const Distribution::Field* field = outline.field_of(v);
    if (field == nullptr || (kernel[v].op != Op::load && kernel[v].op != Op::atomic)) continue;
    Clustered access;
    ir::Values bases;
    bool is_by_data = false;
    for (const Subdomain::Axis& axis : field->subdomain.axes) {
      const Value index = ir::ElementAccess{kernel[v]}.index(bases.size());
      is_by_data |= !forms.of(index);
      access.axes.push_back(axis.is_periodic ? Clustered::Axis{index} : split_index(kernel, index));
      bases.push_back(access.axes.back().base);
    }
    if (!is_by_data) continue;
    found[v] = std::move(access);
    clusters[{stretch, field->number, std::move(bases)}].push_back(v);
  }

  for (const auto& [key, members] : clusters) {
    for (std::size_t k = 0; k < found[members[0]].axes.size(); ++k) {
      const auto offset = [&](Value v) { return found[v].axes[k].offset; };
      const auto [least, most] = std::ranges::minmax(members, {}, offset);
      for (const Value v : members) found[v].axes[k].offsets = {offset(least), offset(most)};
    }
  }
}

}  // namespace

std::map<Value, Clustered> find_clusters(const Outline& outline, Forms& forms) {
  std::map<Value, Clustered> found;
  add_clusters(outline.kernel.body, outline, forms, found);
  return found;
}

}  // namespace ly::distribute
