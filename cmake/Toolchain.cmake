# Compiler and linker settings that every target shares.

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()

# Constant folding must round exactly as the operations that it replaces do: no fused multiply-add.
add_compile_options(-ffp-contract=off -ffunction-sections -fdata-sections)
add_compile_options(-Wall -Wextra -Wno-missing-field-initializers)
if(LIANGYI_SANITIZE)
  add_compile_options(-fsanitize=${LIANGYI_SANITIZE} -fno-sanitize-recover=all -g)
  add_link_options(-fsanitize=${LIANGYI_SANITIZE})
endif()

include(CheckLinkerFlag)
if(APPLE)
  add_link_options(LINKER:-dead_strip,-dead_strip_dylibs)
else()
  add_link_options(LINKER:--gc-sections)
  check_linker_flag(CXX -fuse-ld=lld LIANGYI_HAS_LLD)
endif()
if(LIANGYI_HAS_LLD)
  add_link_options(-fuse-ld=lld)
endif()

# With paths made relative, checkouts in different places share the cache.
find_program(LIANGYI_CCACHE ccache)
if(LIANGYI_CCACHE AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
  set(CMAKE_CXX_COMPILER_LAUNCHER env CCACHE_BASEDIR=${PROJECT_SOURCE_DIR} ${LIANGYI_CCACHE})
endif()

# Most of a source's time goes to headers, which a batch reads once.
if(LIANGYI_QUICK)
  find_program(LIANGYI_SCRIPT_PYTHON NAMES python3 python REQUIRED)
  set(CMAKE_CXX_FLAGS_RELEASE "-O0 -DNDEBUG")
  set(CMAKE_UNITY_BUILD ON)
  set(CMAKE_UNITY_BUILD_BATCH_SIZE 20)
  list(PREPEND CMAKE_CXX_COMPILER_LAUNCHER
    ${LIANGYI_SCRIPT_PYTHON} -S ${CMAKE_CURRENT_LIST_DIR}/compile_batch.py)
endif()
