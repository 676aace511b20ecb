# Contraction would let the compiler round a loop's vector body and its tail differently, and then
# the bits would depend on where a shard ends.
function(stint_compile_options target)
  target_compile_options(${target} PRIVATE
    -ffp-contract=off -Wall -Wextra -Wpedantic -Wshadow -Wnon-virtual-dtor
    $<$<BOOL:${STINT_WERROR}>:-Werror>)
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

# Lets the target's sources `#include "NAME.inc"` to get the file as a string literal.
function(stint_embed_text target file)
  cmake_path(GET file FILENAME name)
  file(READ "${file}" text)
  file(CONFIGURE OUTPUT "embedded/${name}.inc" CONTENT "R\"embedded(@text@)embedded\"" @ONLY)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${file}")
  target_include_directories(${target} PRIVATE "${CMAKE_CURRENT_BINARY_DIR}/embedded")
endfunction()
