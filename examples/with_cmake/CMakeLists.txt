cmake_minimum_required(VERSION 3.16)
project(many_streams CXX)

find_package(rondel 0.1 REQUIRED)
add_executable(many_streams many_streams.cpp)
target_link_libraries(many_streams PRIVATE rondel::rondel)
