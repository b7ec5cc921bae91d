cmake_minimum_required(VERSION 3.22)
project(liangyi_examples LANGUAGES CXX)

find_package(liangyi 0.1 REQUIRED)

foreach(example mandelbrot orbits)
  add_executable(${example} ${example}.cpp)
  target_link_libraries(${example} PRIVATE liangyi::liangyi)
endforeach()
