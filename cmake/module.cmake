# Contraction would let the compiler round a loop's vector body and its tail differently, and then
# the bits would depend on where a shard ends.
function(stint_compile_options target)
  set(host -ffp-contract=off -fno-semantic-interposition -Wall -Wextra -Wshadow -Wnon-virtual-dtor)
  # A GPU rounds and flushes denormals as the processor does.
  set(gpu --fmad=false --ftz=true --prec-div=true --prec-sqrt=true --expt-relaxed-constexpr)
  if(STINT_WERROR)
    list(APPEND host -Werror)
    list(APPEND gpu --Werror=all-warnings)
  endif()
  list(JOIN host "," through_nvcc)
  target_compile_options(${target} PRIVATE
    "$<$<COMPILE_LANGUAGE:CXX>:${host};-Wpedantic>"
    "$<$<COMPILE_LANGUAGE:CUDA>:${gpu};-Xcompiler=${through_nvcc}>")
endfunction()

# What every file of Stint's is compiled with.
add_library(stint_headers INTERFACE)
target_include_directories(stint_headers INTERFACE "${PROJECT_SOURCE_DIR}/include" "${PROJECT_SOURCE_DIR}/src")
target_link_libraries(stint_headers INTERFACE fmt::fmt nlohmann_json::nlohmann_json Threads::Threads)

# stint_module(FOLDER [EXCEPT regex] [VENDOR libraries...])
# Compiles the sources in src/FOLDER as the target stint_NAME, after the folder's last part, and adds
# that to the list `modules`.
macro(stint_module folder)
  cmake_parse_arguments(arg "" "EXCEPT" "VENDOR" ${ARGN})
  cmake_path(SET module "${folder}")
  cmake_path(GET module FILENAME module)
  file(GLOB sources CONFIGURE_DEPENDS "${folder}/*.cpp" "${folder}/*.cu")
  list(FILTER sources EXCLUDE REGEX "/(${arg_EXCEPT})\\.c[a-z]+$")
  add_library(stint_${module} OBJECT ${sources})
  target_link_libraries(stint_${module} PUBLIC stint_headers ${arg_VENDOR})
  stint_compile_options(stint_${module})
  list(APPEND modules stint_${module})
endmacro()

# stint_format(NAME [VENDOR libraries...])
# The module src/sources/NAME, which defines `NAME_formats()`. It adds that to the text `formats`.
macro(stint_format name)
  stint_module(sources/${name} ${ARGN})
  string(APPEND formats "STINT_FORMAT(${name})\n")
endmacro()

# Lets the target's sources `#include "NAME.inc"` to get the file as a string literal.
function(stint_embed_text target file)
  cmake_path(GET file FILENAME name)
  file(READ "${file}" text)
  file(CONFIGURE OUTPUT "embedded/${name}.inc" CONTENT "R\"embedded(@text@)embedded\"" @ONLY)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${file}")
  target_include_directories(${target} PRIVATE "${CMAKE_CURRENT_BINARY_DIR}/embedded")
endfunction()
