find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
                OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind CONFIG REQUIRED)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
nanobind_add_module(_core NOMINSIZE NOSTRIP NB_SUPPRESS_WARNINGS ${sources})
target_link_libraries(_core PRIVATE ly_raster ly_export)

# Bindings are slow to optimise and gain little by it, except on the path of a launch.
list(FILTER sources EXCLUDE REGEX "(launch|call|argument|specializations)[^/]*$")
set_source_files_properties(${sources} PROPERTIES COMPILE_OPTIONS -O1)

# Mesa, Numba and Triton bring their own LLVM into the process, so ours must stay invisible.
# The disk cache tells one build of the compiler from another by the build ID.
target_link_options(_core PRIVATE
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map
  LINKER:--as-needed LINKER:--build-id)

if(SKBUILD)
  install(TARGETS _core LIBRARY DESTINATION liangyi)
elseif(NOT LIANGYI_SANITIZE)
  set_target_properties(_core PROPERTIES
    LIBRARY_OUTPUT_DIRECTORY ${PROJECT_SOURCE_DIR}/python/liangyi)
endif()
