# The products of the probe: the programs liangyi-probe and liangyi-probe-cpu, and the library for C.

find_path(LIANGYI_JSON_INCLUDE nlohmann/json.hpp)
if(NOT LIANGYI_JSON_INCLUDE)
  liangyi_missing("the headers of nlohmann-json" "nlohmann-json3-dev")
endif()
target_include_directories(ly_probe SYSTEM PRIVATE ${LIANGYI_JSON_INCLUDE})
target_include_directories(ly_probe PUBLIC ${PROJECT_SOURCE_DIR}/include)

# What is timed is optimised in every kind of build. What is slow to optimise gains nothing by it.
set_source_files_properties(cpu/loops.cpp TARGET_DIRECTORY ly_probe
  PROPERTIES COMPILE_OPTIONS "-O2;-ffp-contract=fast")
set_source_files_properties(cpu/latency.cpp TARGET_DIRECTORY ly_probe PROPERTIES COMPILE_OPTIONS -O2)
set_source_files_properties(output/json.cpp TARGET_DIRECTORY ly_probe PROPERTIES COMPILE_OPTIONS -O0)

find_program(LIANGYI_GLSLANG NAMES glslangValidator glslang)
if(NOT LIANGYI_GLSLANG)
  liangyi_missing("glslangValidator, for the probe's shaders" "glslang-tools")
endif()
foreach(shader count fma_f32 fma_f64 read write copy update multiply)
  string(TOUPPER ${shader} choice)
  add_custom_command(OUTPUT ${shader}.spirv DEPENDS device/shaders.comp
    COMMAND ${LIANGYI_GLSLANG} --quiet --target-env vulkan1.2 -x -D${choice} -o ${shader}.spirv
            ${CMAKE_CURRENT_SOURCE_DIR}/device/shaders.comp)
  list(APPEND spirv ${shader}.spirv)
endforeach()
add_custom_target(probe_shaders DEPENDS ${spirv})
add_dependencies(ly_probe probe_shaders)
set_source_files_properties(device/vulkan.cpp TARGET_DIRECTORY ly_probe
  PROPERTIES INCLUDE_DIRECTORIES ${CMAKE_CURRENT_BINARY_DIR})

# Nothing refers to the files that register cases, so the linker must be told to keep them.
if(APPLE)
  target_link_options(ly_probe INTERFACE "LINKER:-force_load,$<TARGET_FILE:ly_probe>")
else()
  target_link_options(ly_probe INTERFACE
    "LINKER:--whole-archive,$<TARGET_FILE:ly_probe>,--no-whole-archive")
endif()

add_executable(liangyi-probe main.cpp)
add_library(liangyi_probe SHARED c_api.cpp)
target_link_options(liangyi_probe PRIVATE
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
foreach(product liangyi-probe liangyi_probe)
  target_link_libraries(${product} PRIVATE ly_probe)
  if(NOT LIANGYI_SANITIZE AND NOT APPLE)
    # Only the C library stays dynamic, since drivers are loaded through it.
    target_link_options(${product} PRIVATE -static-libstdc++ -static-libgcc -s LINKER:--as-needed)
  endif()
endforeach()

# It holds this system's C library, whichever the others are linked with, and so runs on any Linux.
set(programs liangyi-probe)
if(CMAKE_SYSTEM_NAME STREQUAL Linux AND NOT LIANGYI_SANITIZE)
  check_linker_flag(CXX -static LIANGYI_HAS_STATIC_LIBC)
endif()
if(LIANGYI_HAS_STATIC_LIBC)
  list(APPEND programs liangyi-probe-cpu)
  set_source_files_properties(device/cuda.cpp device/vulkan.cpp TARGET_DIRECTORY ly_probe
    PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
  add_executable(liangyi-probe-cpu main.cpp device/no_drivers.cpp)
  target_include_directories(liangyi-probe-cpu PRIVATE
    $<TARGET_PROPERTY:ly_probe,INTERFACE_INCLUDE_DIRECTORIES>)
  target_link_libraries(liangyi-probe-cpu PRIVATE
    "$<FILTER:$<TARGET_OBJECTS:ly_probe>,EXCLUDE,/device/(cuda|vulkan)\\.cpp>"
    $<TARGET_FILE:ly_support>)
  set_property(TARGET liangyi-probe-cpu APPEND PROPERTY LINK_DEPENDS $<TARGET_FILE:ly_probe>)
  add_dependencies(liangyi-probe-cpu ly_probe ly_support)
  # Before glibc 2.34 a static program took only part of libpthread, and its threads crashed.
  target_link_options(liangyi-probe-cpu PRIVATE -static -s
    LINKER:--whole-archive,-lpthread,--no-whole-archive)
endif()

if(SKBUILD)
  install(TARGETS ${programs} RUNTIME DESTINATION liangyi/bin)
  install(TARGETS liangyi-probe RUNTIME DESTINATION ${SKBUILD_SCRIPTS_DIR})
  set_target_properties(liangyi_probe PROPERTIES EXCLUDE_FROM_ALL ON)
elseif(LIANGYI_PYTHON AND NOT LIANGYI_SANITIZE)
  set_target_properties(${programs} liangyi_probe PROPERTIES
    RUNTIME_OUTPUT_DIRECTORY ${PROJECT_SOURCE_DIR}/python/liangyi/bin
    LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
endif()
if(TARGET _core AND NOT SKBUILD AND NOT LIANGYI_QUICK)
  add_dependencies(_core ${programs} liangyi_probe)
endif()
