# From an archive, the linker takes only the files that a program has no other version of.
add_library(core_archive STATIC)
target_link_libraries(core_archive PRIVATE ${STINT_CORE_MODULES})
add_library(libtorch_archive STATIC)
target_link_libraries(libtorch_archive PRIVATE core_archive stint::torch ${STINT_LIBTORCH_MODULES})

# Linked into a program, these take the place of the real libraries for Stint's code alone.
add_library(stand_in OBJECT stand_in/nccl.cpp stand_in/streams.cpp)
target_include_directories(stand_in SYSTEM PUBLIC ${CUDAToolkit_INCLUDE_DIRS})
target_link_libraries(stand_in PUBLIC stint_headers stint::nccl MPI::MPI_CXX)
target_link_options(stand_in INTERFACE
  "LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/stand_in/symbols.map")
stint_compile_options(stand_in)

stint_test_program(stand_in_tests SOURCES stand_in_test.cpp LIBRARIES stand_in mpi_suite core_archive)
foreach(ranks 1 2 3 4)
  stint_mpi_test(Nccl.On${ranks}Ranks ${ranks} stand_in_tests cuda)
endforeach()

stint_test_program(stand_in_stint SOURCES stand_in/cuda_habits.cpp stand_in/stint.cpp
  LIBRARIES stand_in libtorch_archive core_archive)
# Only the headers: another order of libtorch and oneDNN among the libraries changes the bits.
target_include_directories(stand_in_stint SYSTEM PRIVATE
  $<TARGET_PROPERTY:stint::torch,INTERFACE_INCLUDE_DIRECTORIES>)
set_target_properties(stand_in_stint PROPERTIES
  OUTPUT_NAME stint RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/stand-in")

# What the tests in this folder run.
add_custom_target(gpu_programs DEPENDS stint stand_in_tests stand_in_stint)
