# add_es_library(
#   ES_LINKABLE_AND_ALL_TARGET es_my_ops  # The shared library to make.
#   [OPP_PROTO_TARGET my_protos]          # Its sources hold REG_OP blocks. Default: the built-ins.
#   OUTPUT_PATH <folder>                  # Gets include/es_my_ops/, src/ and python/es_my_ops/.
#   [EXCLUDE <operator>...])
#
# Set MILLINER_EXECUTABLE to choose the `milliner` that generates it.
include_guard(GLOBAL)
if(CMAKE_VERSION VERSION_LESS 3.20)
  message(FATAL_ERROR "add_es_library needs CMake 3.20 or later")
endif()
cmake_policy(VERSION 3.20)

# This file is in PREFIX/lib/python3.N/site-packages/milliner/generator/cmake.
find_program(MILLINER_EXECUTABLE milliner HINTS "${CMAKE_CURRENT_LIST_DIR}/../../../../../../bin")

function(add_es_library)
  cmake_parse_arguments(
    PARSE_ARGV 0 arg "" "ES_LINKABLE_AND_ALL_TARGET;OPP_PROTO_TARGET;OUTPUT_PATH" "EXCLUDE")
  if(NOT arg_ES_LINKABLE_AND_ALL_TARGET OR NOT arg_OUTPUT_PATH OR arg_UNPARSED_ARGUMENTS
     OR "OPP_PROTO_TARGET" IN_LIST arg_KEYWORDS_MISSING_VALUES)
    message(FATAL_ERROR "add_es_library takes ES_LINKABLE_AND_ALL_TARGET <name> "
                        "[OPP_PROTO_TARGET <target>] OUTPUT_PATH <folder> [EXCLUDE <operator>...]")
  endif()
  if(NOT MILLINER_EXECUTABLE)
    message(FATAL_ERROR "add_es_library cannot find `milliner`: set MILLINER_EXECUTABLE")
  endif()
  if(NOT CMAKE_CXX_COMPILER_LOADED)
    message(FATAL_ERROR "add_es_library needs C++: add CXX to the languages of project()")
  endif()

  set(library ${arg_ES_LINKABLE_AND_ALL_TARGET})
  string(REGEX REPLACE "^es_" "" module "${library}")
  string(REGEX REPLACE "[^A-Za-z0-9_]" "_" module "${module}")
  get_filename_component(out "${arg_OUTPUT_PATH}" ABSOLUTE BASE_DIR "${CMAKE_CURRENT_BINARY_DIR}")
  set(headers "${out}/include/es_${module}")
  set(stamp "${CMAKE_CURRENT_BINARY_DIR}/${library}.stamp")

  set(options "")
  set(folder "${CMAKE_CURRENT_SOURCE_DIR}")
  if(DEFINED arg_OPP_PROTO_TARGET)
    set(protos ${arg_OPP_PROTO_TARGET})
    if(NOT TARGET ${protos})
      message(FATAL_ERROR "add_es_library: define the target '${protos}' before this call")
    endif()
    get_target_property(folder ${protos} SOURCE_DIR)  # Its sources' paths start here.
    # With no header at all, gen-es would write the built-in operators.
    set(empty "${CMAKE_CURRENT_BINARY_DIR}/${library}.empty.h")
    file(CONFIGURE OUTPUT "${empty}" CONTENT "")
    list(APPEND options "${empty}")
    foreach(property SOURCES INTERFACE_SOURCES HEADER_SET)
      list(APPEND options "$<TARGET_GENEX_EVAL:${protos},$<TARGET_PROPERTY:${protos},${property}>>")
    endforeach()
    foreach(property INCLUDE_DIRECTORIES INTERFACE_INCLUDE_DIRECTORIES)
      set(found "$<TARGET_PROPERTY:${protos},${property}>")
      list(APPEND options "$<$<BOOL:${found}>:-I$<JOIN:${found},$<SEMICOLON>-I>>")
    endforeach()
  endif()
  list(TRANSFORM arg_EXCLUDE PREPEND "--exclude=")

  # Only files that differ are written again, so the stamp is what says that all are current.
  add_custom_command(
    OUTPUT "${stamp}"
    BYPRODUCTS "${out}/es_${module}.cpp" "${headers}/es_${module}_ops.h"
               "${headers}/es_${module}_ops_c.h"
    COMMAND "${MILLINER_EXECUTABLE}" gen-es ${options} ${arg_EXCLUDE} --module "${module}"
            -o "${out}" --depfile "${stamp}.d"
    COMMAND "${CMAKE_COMMAND}" -E touch "${stamp}"
    DEPENDS "${MILLINER_EXECUTABLE}"
    DEPFILE "${stamp}.d"
    WORKING_DIRECTORY "${folder}"
    COMMENT "Generating the ES functions of ${library}"
    COMMAND_EXPAND_LISTS VERBATIM)
  add_custom_target(${library}_generate DEPENDS "${stamp}")

  add_library(${library} SHARED "${out}/es_${module}.cpp")
  add_dependencies(${library} ${library}_generate)
  target_compile_features(${library} PUBLIC cxx_std_17)
  target_include_directories(
    ${library} PUBLIC "$<BUILD_INTERFACE:${out}/include>" "$<BUILD_INTERFACE:${headers}>")
  set_target_properties(
    ${library} PROPERTIES CXX_VISIBILITY_PRESET default WINDOWS_EXPORT_ALL_SYMBOLS ON)
endfunction()
