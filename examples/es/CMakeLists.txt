# Builds a graph in C++ from built-in operators and one of its own, and compiles it.
#
#     cmake -S . -B build
#     cmake --build build
#     build/network
#     milliner compile network.mlir --plugin meanings.py -o out

cmake_minimum_required(VERSION 3.20)
project(network CXX)

find_program(MILLINER_EXECUTABLE milliner REQUIRED)
execute_process(COMMAND "${MILLINER_EXECUTABLE}" gen-es --cmake-dir
                OUTPUT_VARIABLE es_cmake OUTPUT_STRIP_TRAILING_WHITESPACE)
include("${es_cmake}/generate_es_package.cmake")

add_library(my_protos INTERFACE ops.h)
add_es_library(ES_LINKABLE_AND_ALL_TARGET es_my_ops OPP_PROTO_TARGET my_protos OUTPUT_PATH es)
add_es_library(ES_LINKABLE_AND_ALL_TARGET es_builtin OUTPUT_PATH builtin)

add_executable(network network.cpp)
target_link_libraries(network PRIVATE es_builtin es_my_ops)
