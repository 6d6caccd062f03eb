# Compiles an ONNX model as part of a build, and links it into the program in ../minilm.
#
#     cmake -S . -B build -DMODEL=path/to/model.onnx
#     cmake --build build
#     build/embed 101 7592 2088 102

cmake_minimum_required(VERSION 3.18)
project(embed C)

set(MODEL "" CACHE FILEPATH "The ONNX file of all-MiniLM-L6-v2")
if(NOT EXISTS "${MODEL}")
  message(FATAL_ERROR "Name the model with -DMODEL=path/to/model.onnx")
endif()

find_program(MILLINER milliner REQUIRED)
find_package(Threads REQUIRED)

# Makes the target `name`, a static package that is rebuilt whenever `model` changes.
# Further arguments go to `milliner compile`.
function(add_milliner_package name model)
  set(folder "${CMAKE_CURRENT_BINARY_DIR}/packages")
  add_custom_command(
    OUTPUT "${folder}/${name}.hat" "${folder}/${name}.a"
    COMMAND "${MILLINER}" compile "${model}" --name ${name} --format hat-static -o "${folder}" ${ARGN}
    DEPENDS "${model}"
    VERBATIM)
  add_custom_target(${name}_files DEPENDS "${folder}/${name}.hat" "${folder}/${name}.a")

  add_library(${name} INTERFACE)
  add_dependencies(${name} ${name}_files)
  target_include_directories(${name} INTERFACE "${folder}")
  target_link_libraries(${name} INTERFACE "${folder}/${name}.a" Threads::Threads m)
endfunction()

add_milliner_package(minilm "${MODEL}")

add_executable(embed ../minilm/embed.c)
target_link_libraries(embed PRIVATE minilm)
