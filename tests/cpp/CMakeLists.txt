# Each *_test.cpp is a program. One in a folder that is named after a layer links only that layer
# and those below it. Any other source file is a helper, for the tests of its own folder. The
# target <folder>_tests builds a folder's programs, and cpp_tests builds all.

find_package(GTest CONFIG)
if(NOT GTest_FOUND)
  liangyi_missing("GoogleTest for its tests" "libgtest-dev")
endif()

add_compile_options(-O0)

add_library(test_data STATIC data_path.cpp mutator.cpp)
target_compile_definitions(test_data PRIVATE LY_TEST_DIR="${CMAKE_CURRENT_SOURCE_DIR}")
target_include_directories(test_data PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})

add_custom_target(cpp_tests)
add_dependencies(cpp_tests liangyi liangyi_probe)  # tests/test_cpp_library.py installs them.
file(GLOB_RECURSE tests CONFIGURE_DEPENDS *_test.cpp)
foreach(test ${tests})
  cmake_path(GET test STEM name)
  cmake_path(GET test PARENT_PATH folder)
  cmake_path(GET folder FILENAME group)
  set(library ly_driver)
  if(TARGET ly_${group})
    set(library ly_${group})
  endif()

  file(GLOB helpers CONFIGURE_DEPENDS ${folder}/*.cpp)
  list(FILTER helpers EXCLUDE REGEX "(_test|/data_path)\\.cpp$")
  if(helpers)
    if(NOT TARGET helpers_${group})
      add_library(helpers_${group} STATIC ${helpers})
      target_link_libraries(helpers_${group} PUBLIC ${library} test_data GTest::gtest)
    endif()
    set(library helpers_${group})
  endif()

  add_executable(${name} ${test})
  target_link_libraries(${name} PRIVATE ${library} test_data GTest::gtest_main)
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
  add_test(NAME ${name} COMMAND ${name})
  set_tests_properties(${name} PROPERTIES LABELS ${group})
  if(NOT TARGET ${group}_tests)
    add_custom_target(${group}_tests)
  endif()
  add_dependencies(${group}_tests ${name})
  add_dependencies(cpp_tests ${name})
endforeach()
