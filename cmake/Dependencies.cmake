# Finds LLVM, fmt and xxHash. All end up inside the module, which then needs none of them installed.

function(liangyi_missing what packages)
  message(FATAL_ERROR
    "Liangyi needs ${what}. On Debian or Ubuntu: sudo apt-get install ${packages}\n${ARGN}")
endfunction()

find_package(Threads REQUIRED)

find_path(LIANGYI_FMT_INCLUDE fmt/core.h)
find_path(LIANGYI_XXHASH_INCLUDE xxhash.h)
if(NOT LIANGYI_FMT_INCLUDE OR NOT LIANGYI_XXHASH_INCLUDE)
  liangyi_missing("the headers of fmt and xxHash" "libfmt-dev libxxhash-dev")
endif()
add_library(liangyi_base INTERFACE)
target_include_directories(liangyi_base INTERFACE ${PROJECT_SOURCE_DIR}/src)
target_include_directories(liangyi_base SYSTEM INTERFACE
  ${LIANGYI_FMT_INCLUDE} ${LIANGYI_XXHASH_INCLUDE})
target_compile_definitions(liangyi_base INTERFACE XXH_INLINE_ALL)
target_link_libraries(liangyi_base INTERFACE Threads::Threads ${CMAKE_DL_LIBS})
if(TARGET newer_glibc)
  target_link_libraries(liangyi_base INTERFACE newer_glibc)
endif()

if(NOT LIANGYI_LLVM)
  return()
endif()

# llvm-config, and not LLVM's CMake package, which demands libraries that we never call.
set(llvm_advice
  "Versions 19 to 22 work. To choose one, set LLVM_CONFIG to the path of its llvm-config.")
if(DEFINED ENV{LLVM_CONFIG})
  set(LLVM_CONFIG $ENV{LLVM_CONFIG})
endif()
find_program(LLVM_CONFIG
  NAMES llvm-config-22 llvm-config-21 llvm-config-20 llvm-config-19 llvm-config)

function(ask_llvm answer)
  execute_process(COMMAND ${LLVM_CONFIG} ${ARGN} RESULT_VARIABLE failed OUTPUT_VARIABLE output
                  ERROR_VARIABLE complaint OUTPUT_STRIP_TRAILING_WHITESPACE)
  if(failed)
    liangyi_missing("LLVM with its static libraries" "llvm-19-dev libzstd-dev zlib1g-dev"
                    "${llvm_advice}\n${complaint}")
  endif()
  separate_arguments(output UNIX_COMMAND "${output}")
  set(${answer} ${output} PARENT_SCOPE)
endfunction()

ask_llvm(llvm_version --version)
if(llvm_version VERSION_LESS 19 OR llvm_version VERSION_GREATER_EQUAL 23)
  liangyi_missing("another LLVM than ${llvm_version}" "llvm-19-dev" "${llvm_advice}")
endif()
message(STATUS "Using LLVM ${llvm_version}")
ask_llvm(llvm_include --includedir)
ask_llvm(llvm_libraries --link-static --libfiles
  core analysis passes jitlink debuginfodwarf x86codegen aarch64codegen nvptxcodegen)

find_library(LIANGYI_ZSTD NAMES libzstd.a zstd)
find_library(LIANGYI_ZLIB NAMES z)
if(NOT LIANGYI_ZSTD OR NOT LIANGYI_ZLIB)
  liangyi_missing("the compression libraries that LLVM uses" "libzstd-dev zlib1g-dev")
endif()

add_library(liangyi_llvm INTERFACE)
target_include_directories(liangyi_llvm SYSTEM INTERFACE ${llvm_include})
target_link_libraries(liangyi_llvm INTERFACE ${llvm_libraries} ${LIANGYI_ZSTD} ${LIANGYI_ZLIB})
