cmake_minimum_required(VERSION 3.21)
project(twelve LANGUAGES CXX HIP)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
enable_testing()

# A kernel and the two device functions that it calls, in every kind of library, under a main in plain C++.
add_library(functions OBJECT add.hip twice.hip)
add_library(kernel OBJECT kernel.hip)
add_library(twelve_static STATIC $<TARGET_OBJECTS:functions> $<TARGET_OBJECTS:kernel>)
add_library(twelve_shared SHARED $<TARGET_OBJECTS:functions> $<TARGET_OBJECTS:kernel>)
set_target_properties(twelve_shared PROPERTIES VERSION 1.2.3 SOVERSION 1 LIBRARY_OUTPUT_DIRECTORY lib)
add_library(main OBJECT main.cpp)

add_executable(with_static)
target_link_libraries(with_static main twelve_static)
add_executable(with_shared)
target_link_libraries(with_shared main twelve_shared)
add_executable(with_objects)
target_link_libraries(with_objects main functions kernel)
add_executable(linked_as_cxx)
target_link_libraries(linked_as_cxx main twelve_static)
set_target_properties(linked_as_cxx PROPERTIES LINKER_LANGUAGE CXX)

add_executable(unbuilt EXCLUDE_FROM_ALL main.cpp)

add_test(NAME starts COMMAND with_shared --no-gpu)
add_test(NAME skips COMMAND with_static --no-gpu)
set_tests_properties(skips PROPERTIES SKIP_REGULAR_EXPRESSION started)
