# The runtime of exported kernels is compiled by their user, so the library holds it as text.

file(GLOB runtime_files CONFIGURE_DEPENDS runtime/liangyi_* ../support/liangyi_contract.h)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${runtime_files})
set(entries "")
foreach(path ${runtime_files})
  cmake_path(GET path FILENAME name)
  file(READ ${path} text)
  string(APPEND entries "{\"${name}\", R\"file(${text})file\"},\n")
endforeach()
file(CONFIGURE OUTPUT runtime_files.inc CONTENT "@entries@" @ONLY)
target_include_directories(ly_export PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
# An export puts the files side by side, so they include one another by their bare names.
target_include_directories(ly_export PRIVATE ../support)
