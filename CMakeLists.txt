cmake_minimum_required(VERSION 3.22)
project(liangyi LANGUAGES CXX)

option(LIANGYI_PYTHON "Build the extension module liangyi._core" ON)
option(LIANGYI_TESTS "Build the C++ tests" OFF)
set(LIANGYI_SANITIZE "" CACHE STRING "What to pass to -fsanitize=, such as thread")

list(APPEND CMAKE_MODULE_PATH ${PROJECT_SOURCE_DIR}/cmake)
include(Toolchain)
include(Dependencies)
include(Shaders)

add_subdirectory(src)
if(LIANGYI_TESTS)
  enable_testing()
  add_subdirectory(tests/cpp)
  add_subdirectory(tests/cuda/stand_in)
endif()
