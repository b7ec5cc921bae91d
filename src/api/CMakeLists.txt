# The library for C++, and the package that `find_package(liangyi)` finds.

target_include_directories(ly_api PUBLIC ${PROJECT_SOURCE_DIR}/include)
if(SKBUILD)
  set_target_properties(ly_api PROPERTIES EXCLUDE_FROM_ALL ON)
  return()
endif()

include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

file(STRINGS ${PROJECT_SOURCE_DIR}/pyproject.toml version REGEX "^version = ")
string(REGEX MATCH "([0-9]+\\.[0-9]+)\\.[0-9]+" version "${version}")

# It is shared so that LLVM can stay hidden inside it, and its users need none of their own.
add_library(liangyi SHARED $<TARGET_OBJECTS:ly_api>)
add_library(liangyi::liangyi ALIAS liangyi)
target_link_libraries(liangyi PRIVATE ly_driver)
target_compile_features(liangyi INTERFACE cxx_std_20)
target_include_directories(liangyi INTERFACE
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
target_link_options(liangyi PRIVATE
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map
  LINKER:--as-needed LINKER:--build-id)
set_target_properties(liangyi PROPERTIES VERSION ${version} SOVERSION ${CMAKE_MATCH_1}
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

set(package ${CMAKE_INSTALL_LIBDIR}/cmake/liangyi)
write_basic_package_version_file(liangyi-config-version.cmake
  VERSION ${version} COMPATIBILITY SameMinorVersion)
install(TARGETS liangyi EXPORT liangyi)
install(TARGETS liangyi_probe)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/include/liangyi TYPE INCLUDE)
install(EXPORT liangyi NAMESPACE liangyi:: FILE liangyi-config.cmake DESTINATION ${package})
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/liangyi-config-version.cmake DESTINATION ${package})
