cmake_minimum_required(VERSION 3.24)
project(spirals CXX)

find_package(stint REQUIRED)
add_executable(spirals spirals.cpp)
target_link_libraries(spirals PRIVATE stint::stint)
