find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
                OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind CONFIG REQUIRED)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
nanobind_add_module(_core NOMINSIZE NOSTRIP NB_SUPPRESS_WARNINGS ${sources})
target_link_libraries(_core PRIVATE ly_raster ly_geometry ly_export)

# Bindings are slow to optimise and gain little by it, except on the path of a launch.
if(NOT LIANGYI_QUICK)
  list(FILTER sources EXCLUDE REGEX "(launch|call|argument|specializations)[^/]*$")
  set_source_files_properties(${sources} PROPERTIES COMPILE_OPTIONS -O1)
endif()

# Mesa, Numba and Triton bring their own LLVM into the process, so ours must stay invisible.
# The disk cache tells one build of the compiler from another by the build ID.
if(APPLE)
  target_link_options(_core PRIVATE LINKER:-exported_symbol,_PyInit__core)
elseif(WIN32)
  target_link_options(_core PRIVATE LINKER:--build-id)
else()
  target_link_options(_core PRIVATE
    LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map
    LINKER:--as-needed LINKER:--build-id)
endif()

# Each link writes the module's type stub beside it. That takes loading the module.
if(NOT LIANGYI_SANITIZE AND NOT CMAKE_CROSSCOMPILING)
  set(stub_script ${PROJECT_SOURCE_DIR}/cmake/generate_stub.py)
  set(stub_patterns ${CMAKE_CURRENT_SOURCE_DIR}/stub_patterns.txt)
  set(stub $<TARGET_FILE_DIR:_core>/_core.pyi)
  add_custom_command(TARGET _core POST_BUILD VERBATIM
    COMMAND ${Python_EXECUTABLE} ${stub_script} $<TARGET_FILE:_core> ${stub_patterns} ${stub})
  set_property(TARGET _core APPEND PROPERTY LINK_DEPENDS ${stub_script} ${stub_patterns})
endif()

if(SKBUILD)
  install(TARGETS _core LIBRARY DESTINATION liangyi)
  install(FILES ${stub} DESTINATION liangyi)
elseif(NOT LIANGYI_SANITIZE AND NOT LIANGYI_QUICK)
  set_target_properties(_core PROPERTIES
    LIBRARY_OUTPUT_DIRECTORY ${PROJECT_SOURCE_DIR}/python/liangyi)
endif()
