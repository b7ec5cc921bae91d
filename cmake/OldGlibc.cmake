# Links with the C library under LIANGYI_GLIBC, so that the products load wherever that one does.
# Sources are compiled as ever, against this system's headers, as its static libraries were.
# tools/wheels/audit.py refuses a product that still wants a newer function.

set(old_libraries ${LIANGYI_GLIBC}/usr/lib64)
if(NOT EXISTS ${old_libraries}/libc.so)
  message(FATAL_ERROR "LIANGYI_GLIBC must be a root with usr/lib64/libc.so, unlike ${LIANGYI_GLIBC}")
endif()

add_library(newer_glibc STATIC ${CMAKE_CURRENT_LIST_DIR}/newer_glibc.cpp)
# The module's unwinder stays the system's, which the C library also uses. What libgcc_s has gained
# since, such as the conversions of half floats, comes from the static libgcc.
target_link_libraries(newer_glibc INTERFACE -lgcc -lpthread -ldl -lrt)
target_link_options(newer_glibc INTERFACE
  -B${old_libraries} -L${old_libraries} LINKER:--sysroot=${LIANGYI_GLIBC} -static-libstdc++
  LINKER:--allow-shlib-undefined) # This system's libgcc_s only stands in for the user's.
