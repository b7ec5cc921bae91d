#pragma once

#include <nanobind/nanobind.h>

namespace ly::bindings {

// Each adds one part of `liangyi._core`; module.cpp calls them in this order.
void bind_hooks(nanobind::module_& module);
void bind_types(nanobind::module_& module);
void bind_threads(nanobind::module_& module);
void bind_expr(nanobind::module_& module);
void bind_emitter(nanobind::module_& module);
void bind_storage(nanobind::module_& module);
void bind_container(nanobind::module_& module);
void bind_program(nanobind::module_& module);
void bind_kernel_object(nanobind::module_& module);
void bind_captures(nanobind::module_& module);
void bind_recorder(nanobind::module_& module);
void bind_array_functions(nanobind::module_& module);
void bind_decompositions(nanobind::module_& module);
void bind_texture(nanobind::module_& module);
void bind_raster(nanobind::module_& module);
void bind_sparse(nanobind::module_& module);
void bind_export(nanobind::module_& module);
void bind_devices(nanobind::module_& module);
void bind_simt(nanobind::module_& module);
void bind_watchers(nanobind::module_& module);
void bind_profilers(nanobind::module_& module);
void bind_disk_cache(nanobind::module_& module);
void bind_compilation(nanobind::module_& module);
void bind_triplets(nanobind::module_& module);

}  // namespace ly::bindings
