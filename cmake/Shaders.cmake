# Finds glslang, which is linked statically, and the headers of the drivers that are opened at run
# time.

set(shader_packages "glslang-dev spirv-tools libvulkan-dev libegl-dev libgl-dev")
foreach(header glslang/Public/ResourceLimits.h vulkan/vulkan_core.h EGL/eglext.h GL/glcorearb.h)
  string(MAKE_C_IDENTIFIER LIANGYI_${header} folder)
  find_path(${folder} ${header})
  if(NOT ${folder})
    liangyi_missing("the header ${header}" "${shader_packages}")
  endif()
  target_include_directories(liangyi_base SYSTEM INTERFACE ${${folder}})
endforeach()

if(NOT LIANGYI_LLVM)
  return()
endif()

# Its CMake package is broken on some systems, and later versions have fewer of these libraries.
add_library(liangyi_glslang INTERFACE)
foreach(part glslang-default-resource-limits SPIRV glslang MachineIndependent GenericCodeGen
             OGLCompiler OSDependent SPIRV-Tools-opt SPIRV-Tools)
  find_library(LIANGYI_LIB_${part} NAMES lib${part}.a ${part})
  if(LIANGYI_LIB_${part})
    list(APPEND glslang_libraries ${LIANGYI_LIB_${part}})
  endif()
endforeach()
if(NOT LIANGYI_LIB_glslang)
  liangyi_missing("glslang 12 or later" "${shader_packages}")
endif()
if(NOT APPLE) # Whose linker searches every library again by itself.
  set(glslang_libraries -Wl,--start-group ${glslang_libraries} -Wl,--end-group)
endif()
target_link_libraries(liangyi_glslang INTERFACE ${glslang_libraries})
