#include "bindings/bindings.h"
#include "bindings/debugging.h"
#include "bindings/geometry.h"

NB_MODULE(_core, module) {
  using namespace ly::bindings;
  module.doc() = "The compiler and the runtime of Liangyi. Nothing here is public.";
  // Fields and kernels are often globals, which Python need not free before it exits.
  nanobind::set_leak_warnings(false);
  bind_hooks(module);
  bind_types(module);
  bind_threads(module);
  bind_expr(module);
  bind_emitter(module);
  bind_storage(module);
  bind_container(module);
  bind_program(module);
  bind_debugging(module);
  bind_kernel_object(module);
  bind_captures(module);
  bind_recorder(module);
  bind_array_functions(module);
  bind_decompositions(module);
  bind_texture(module);
  bind_raster(module);
  bind_geometry(module);
  bind_sparse(module);
  bind_export(module);
  bind_devices(module);
  bind_simt(module);
  bind_watchers(module);
  bind_profilers(module);
  bind_disk_cache(module);
  bind_compilation(module);
  bind_triplets(module);
}
