#include "codegen/grid.h"

#include <algorithm>

#include "codegen/cuda/ptx.h"
#include "codegen/source/glsl.h"
#include "ir/text.h"
#include "ir/verify.h"
#include "passes/grid_pipeline.h"
#include "support/error.h"

namespace ly::codegen {
namespace {

std::string emit(const ir::Kernel& kernel, const GridInfo& grid, const GridOptions& options) {
  switch (options.target.backend) {
    case Backend::cuda: return emit_ptx(kernel, grid, options);
    case Backend::vulkan:
    case Backend::metal:
    case Backend::opengl: return emit_shader(kernel, grid, options);
    default: LY_BUG("there is no emitter for {}", name_of(options.target.backend));
  }
}

}  // namespace

bool GridOptions::shows(std::string_view stage) const {
  return show && std::ranges::find(show_stages, stage) != show_stages.end();
}

KernelImage compile_for_grid(ir::Kernel kernel, const GridOptions& options) {
  KernelImage image;
  image.grid = passes::lower_for_grid(kernel, options.target,
                                      [&](std::string_view step, const ir::Kernel& lowered) {
                                        if (options.shows(step))
                                          options.show(step, ir::print(lowered));
                                        if (options.verify) ir::verify(lowered);
                                        if (options.is_cancelled && options.is_cancelled())
                                          throw Cancelled();
                                      });
  image.info = kernel;  // NOLINT(cppcoreguidelines-slicing)
  for (std::size_t task = 0; task < kernel.tasks.size(); ++task) {
    if (kernel.tasks[task].policy != ThreadPolicy::serial)
      image.loops.push_back(kernel.reports[task]);
  }
  image.object = emit(kernel, image.grid, options);
  return image;
}

}  // namespace ly::codegen
