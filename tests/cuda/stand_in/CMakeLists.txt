# A library that answers as NVIDIA's driver does and interprets PTX, so that the tests run the
# product's own CUDA code with no GPU.

add_library(cuda_stand_in SHARED arithmetic.cpp driver.cpp execute.cpp parse.cpp)
target_link_libraries(cuda_stand_in PRIVATE liangyi_base)
set_target_properties(cuda_stand_in PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
add_dependencies(cpp_tests cuda_stand_in)
