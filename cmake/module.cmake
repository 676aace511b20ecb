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

# stint_module(NAME SOURCES ... [USES modules...] [VENDOR libraries...])
# Makes the library stint_NAME from files in src/NAME.
function(stint_module name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;USES;VENDOR")
  list(TRANSFORM arg_SOURCES PREPEND "${name}/")
  list(TRANSFORM arg_USES PREPEND "stint_")
  add_library(stint_${name} STATIC ${arg_SOURCES})
  target_include_directories(stint_${name} PUBLIC "${PROJECT_SOURCE_DIR}/include")
  target_link_libraries(stint_${name} PUBLIC ${arg_USES} PRIVATE ${arg_VENDOR})
  stint_compile_options(stint_${name})
endfunction()

# stint_vendor_sources(MODULE SOURCES ... VENDOR libraries...)
# Adds files to a module, with the libraries that only they use.
function(stint_vendor_sources name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;VENDOR")
  list(TRANSFORM arg_SOURCES PREPEND "${name}/")
  target_sources(stint_${name} PRIVATE ${arg_SOURCES})
  target_link_libraries(stint_${name} PRIVATE ${arg_VENDOR})
endfunction()

# Lets the target's sources `#include "NAME.inc"` to get the file as a string literal.
function(stint_embed_text target file)
  cmake_path(GET file FILENAME name)
  file(READ "${file}" text)
  file(CONFIGURE OUTPUT "embedded/${name}.inc" CONTENT "R\"embedded(@text@)embedded\"" @ONLY)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${file}")
  target_include_directories(${target} PRIVATE "${CMAKE_CURRENT_BINARY_DIR}/embedded")
endfunction()
