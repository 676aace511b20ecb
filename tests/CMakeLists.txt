find_package(GTest REQUIRED)

function(stint_test_program name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;LIBRARIES")
  add_executable(${name} ${arg_SOURCES})
  target_include_directories(${name} PRIVATE "${PROJECT_SOURCE_DIR}/tests")
  target_link_libraries(${name} PRIVATE stint_headers ${arg_LIBRARIES})
  stint_compile_options(${name})
endfunction()

stint_test_program(unit_tests
  SOURCES
    base/text_test.cpp
    checkpoint/power_failure_test.cpp
    checkpoint/store_test.cpp
    comm/lane_tree_test.cpp
    data/discovery_test.cpp
    data/permutation_test.cpp
    data/sampler_test.cpp
    data/stream_order_test.cpp
    device/passes_test.cpp
    io/process_table_test.cpp
    io/safetensors_test.cpp
    metrics/metrics_test.cpp
    ops/ops_test.cpp
    optim/sharded_optimizer_test.cpp
    preempt/stop_watcher_test.cpp
    support/memory_file_system.cpp
    train/flat_model_test.cpp
  LIBRARIES stint::stint GTest::gtest_main)
set_property(SOURCE ops/ops_test.cpp PROPERTY SKIP_UNITY_BUILD_INCLUSION ON)
add_test(NAME Units COMMAND unit_tests --gtest_brief=1)
set_tests_properties(Units PROPERTIES TIMEOUT 300)
add_test(NAME Ops.OnAvx2 COMMAND unit_tests --gtest_brief=1 --gtest_filter=Ops*)
set_tests_properties(Ops.OnAvx2 PROPERTIES TIMEOUT 300 ENVIRONMENT "ONEDNN_MAX_CPU_ISA=AVX2;ATEN_CPU_CAPABILITY=avx2")

# Tests that run on every rank of a job, and on any device.
add_library(mpi_suite OBJECT
  comm/collectives_test.cpp comm/gpu_choice_test.cpp comm/lane_sum_test.cpp device/device_test.cpp
  optim/device_update_test.cpp support/memory_file_system.cpp support/mpi_main.cpp)
target_include_directories(mpi_suite PRIVATE .)
target_link_libraries(mpi_suite PUBLIC stint_headers GTest::gtest MPI::MPI_CXX)
stint_compile_options(mpi_suite)

function(stint_mpi_test name ranks program device)
  add_test(NAME ${name} COMMAND
    "${MPIEXEC_EXECUTABLE}" -n ${ranks} $<TARGET_FILE:${program}> ${device} --gtest_brief=1)
  set_tests_properties(${name} PROPERTIES TIMEOUT 300 ENVIRONMENT
    "PRTE_MCA_rmaps_default_mapping_policy=:oversubscribe;OMPI_MCA_rmaps_base_oversubscribe=1")
endfunction()

stint_test_program(mpi_tests LIBRARIES mpi_suite stint_core)
foreach(ranks 1 2 3 4 7)
  stint_mpi_test(Mpi.On${ranks}Ranks ${ranks} mpi_tests cpu)
endforeach()

if(STINT_CUDA)
  add_subdirectory(gpu)
endif()

stint_test_program(dump_array SOURCES support/dump_array.cpp LIBRARIES stint_core)

stint_test_program(run_loader SOURCES support/run_loader.cpp LIBRARIES stint_core)

stint_test_program(plain_backend SOURCES support/plain_backend.cpp LIBRARIES stint_core)

# Only so that it keeps compiling. fuzz/fuzz.py builds it with clang.
add_library(fuzz_targets OBJECT fuzz/targets.cpp)
target_include_directories(fuzz_targets PRIVATE .)
target_link_libraries(fuzz_targets PRIVATE stint_headers)
stint_compile_options(fuzz_targets)

# So that it is linted. tests/install builds it against an installed Stint.
add_library(example_program OBJECT ../examples/program/spirals.cpp)
target_link_libraries(example_program PRIVATE stint::stint)
stint_compile_options(example_program)

add_executable(time_exchange ../benchmarks/time_exchange.cpp)
target_link_libraries(time_exchange PRIVATE stint_headers stint_core MPI::MPI_CXX)
stint_compile_options(time_exchange)

add_library(message_counter MODULE support/message_counter.cpp)
target_link_libraries(message_counter PRIVATE MPI::MPI_CXX)
stint_compile_options(message_counter)

add_library(fault_shim MODULE support/fault_shim.cpp support/fault_profiles.cpp)
target_link_libraries(fault_shim PRIVATE ${CMAKE_DL_LIBS})
stint_compile_options(fault_shim)

add_library(wrong_libraries MODULE support/wrong_libraries.cpp)
target_link_libraries(wrong_libraries PRIVATE MPI::MPI_CXX ${CMAKE_DL_LIBS})
stint_compile_options(wrong_libraries)

add_library(custom_operator MODULE support/custom_operator.cpp)
target_link_libraries(custom_operator PRIVATE stint::torch)
stint_compile_options(custom_operator)
