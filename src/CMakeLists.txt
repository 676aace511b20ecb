# A module may use only those above it. .ci/check_layers.py holds the includes to this order.

stint_module(base
  SOURCES box.cpp checksum.cpp json.cpp log.cpp phase.cpp scratch.cpp tensor_spec.cpp text.cpp
          time_spent.cpp version.cpp
  VENDOR spdlog::spdlog stint::xxhash)
set_property(SOURCE base/version.cpp PROPERTY COMPILE_DEFINITIONS STINT_VERSION="${PROJECT_VERSION}")
target_link_libraries(stint_base PUBLIC fmt::fmt nlohmann_json::nlohmann_json Threads::Threads)

stint_module(io
  SOURCES file_system.cpp input_file.cpp posix_file_system.cpp process_table.cpp safetensors.cpp
          subprocess.cpp terminal.cpp
  USES base)

stint_module(device
  SOURCES buffer.cpp cpu.cpp cpu_device.cpp device.cpp finite.cpp uploader.cpp
  USES base
  VENDOR OpenMP::OpenMP_CXX)
# Neither changes a result; they let loops with square roots and selections be vectorised.
target_compile_options(stint_device PRIVATE $<$<COMPILE_LANGUAGE:CXX>:-fno-math-errno -fno-trapping-math>)

stint_module(comm
  SOURCES communicator.cpp gpu_choice.cpp lane_sum.cpp lane_tree.cpp lone_transport.cpp
          mpi_transport.cpp node_memory.cpp world.cpp
  USES device io
  VENDOR MPI::MPI_CXX ${CMAKE_DL_LIBS})

if(STINT_CUDA)
  stint_vendor_sources(device SOURCES cuda_device.cpp cuda_event.cpp cuda_grid.cu cuda_timeline.cpp
    VENDOR CUDA::cudart_static ${CMAKE_DL_LIBS})
  stint_vendor_sources(comm SOURCES nccl_library.cpp nccl_transport.cpp VENDOR stint::nccl CUDA::cudart_static)
  set_property(SOURCE device/cuda_grid.cu comm/nccl_library.cpp PROPERTY SKIP_UNITY_BUILD_INCLUSION ON)
else()
  target_sources(stint_device PRIVATE device/no_cuda.cpp)
  target_sources(stint_comm PRIVATE comm/no_nccl.cpp)
endif()

stint_module(formats
  SOURCES array_file.cpp array_headers.cpp decompressor.cpp gzip.cpp image.cpp jpeg.cpp listing.cpp
          png.cpp tar.cpp tar_reader.cpp tbl.cpp
  USES io
  VENDOR stint::archive stint::deflate stint::jpeg stint::lz4 stint::png stint::webp)

stint_module(transform
  SOURCES axis_map.cpp channels.cpp colour.cpp geometry.cpp pipeline.cpp resample.cpp
          transform_list.cpp
  USES device)
target_compile_options(stint_transform PRIVATE -fno-trapping-math -fopenmp-simd)

stint_module(data
  SOURCES blank_targets.cpp block_cache.cpp column.cpp data_identity.cpp data_side.cpp
          dataset_choice.cpp device_loader.cpp discovery.cpp file_format.cpp hdf5_array.cpp
          hdf5_chunks.cpp hdf5_filters.cpp hdf5_handle.cpp hdf5_types.cpp hdf5_virtual.cpp
          hdf5_writer.cpp image_index.cpp image_labels.cpp image_source.cpp loader.cpp
          memory_source.cpp pack.cpp pack_sources.cpp permutation.cpp preparation.cpp
          program_sources.cpp row_file.cpp run_data.cpp sampler.cpp shard_index.cpp source.cpp
          stream_order.cpp stream_plan.cpp streaming_source.cpp subset.cpp synthetic_source.cpp
          targets.cpp transformed_source.cpp validation_split.cpp
  USES comm formats transform
  VENDOR HDF5::HDF5 stint::deflate stint::lzf)
set_property(SOURCE data/hdf5_filters.cpp
  PROPERTY COMPILE_DEFINITIONS STINT_HDF5_PLUGINS="${STINT_HDF5_PLUGINS}")

stint_module(optim
  SOURCES loss_scale.cpp schedule.cpp sharded_optimizer.cpp tensor_norms.cpp update_rule.cpp
  USES device io)

stint_module(checkpoint
  SOURCES background_saver.cpp directory_lock.cpp manifest.cpp position.cpp
          recovery.cpp snapshot.cpp store.cpp
  USES comm)

stint_module(preempt
  SOURCES launch_counter.cpp signals.cpp slurm.cpp stop_watcher.cpp watchdog.cpp
  USES checkpoint)

stint_module(metrics
  SOURCES event_file.cpp history.cpp launch_history.cpp meter.cpp metrics_log.cpp progress_bar.cpp
          tensorboard_log.cpp time_report.cpp
  USES checkpoint)

stint_module(kernels
  SOURCES activation.cpp attention.cpp batch_norm.cpp convolution.cpp layer_norm.cpp linear.cpp
          onednn.cpp
  USES device
  VENDOR OpenMP::OpenMP_CXX stint::dnnl)
# Functions that take vectors are all inlined, so their ABI does not matter.
target_compile_options(stint_kernels PRIVATE -fno-math-errno -fno-trapping-math -Wno-psabi)
# Its products are written in whole vectors, so fused multiply-adds round alike everywhere in them.
set_source_files_properties(kernels/attention.cpp PROPERTIES COMPILE_OPTIONS -ffp-contract=fast)

stint_module(ops
  SOURCES attention.cpp axis_weights.cpp batch_norm.cpp convolution.cpp dropout.cpp embedding.cpp
          layer_norm.cpp linear.cpp precision.cpp repeatable.cpp sync_batch_norm.cpp tensors.cpp
  USES comm kernels
  VENDOR stint::torch)

stint_module(model
  SOURCES board_convnet.cpp board_transformer.cpp layers.cpp loss.cpp mlp.cpp model.cpp
          model_options.cpp registered_models.cpp resnet.cpp tensor_source.cpp
  USES data ops
  VENDOR stint::torch)

stint_module(network
  SOURCES archive.cpp exported_file.cpp exported_network.cpp freezing.cpp graph.cpp graph_edits.cpp
          graph_fusion.cpp graph_reader.cpp module_network.cpp network.cpp operators.cpp
          own_operators.cpp script_network.cpp
  USES model
  VENDOR stint::torch)

stint_module(engine
  SOURCES batch_tensors.cpp compute_settings.cpp engine.cpp gradient_writer.cpp matrix_product.cpp
          model_memory.cpp outputs.cpp scoring.cpp tensor_allocator.cpp torch_device.cpp
          torch_errors.cpp torch_start.cpp weights_file.cpp
  USES metrics network optim
  VENDOR stint::torch ${CMAKE_DL_LIBS})
set_property(SOURCE engine/torch_device.cpp PROPERTY SKIP_UNITY_BUILD_INCLUSION ON)

stint_module(config
  SOURCES config_builder.cpp config_file.cpp config_warnings.cpp options.cpp sweep.cpp
          transform_value.cpp value_types.cpp yaml.cpp
  USES model optim
  VENDOR yaml-cpp::yaml-cpp)

stint_module(train
  SOURCES checkpointer.cpp control.cpp lane_plan.cpp launch.cpp launch_log.cpp model_files.cpp
          reporter.cpp round_report.cpp run_directory.cpp run_record.cpp run_setup.cpp run_state.cpp
          skipped_images.cpp stepper.cpp trainer.cpp
  USES config engine preempt)

stint_module(infer
  SOURCES evaluation.cpp inference.cpp prediction.cpp prediction_draft.cpp weights_choice.cpp
  USES train)

stint_module(selftest
  SOURCES exchange_check.cpp file_checks.cpp kernel_check.cpp promise_check.cpp rank_checks.cpp
          selftest.cpp
  USES train)

stint_module(jobs
  SOURCES batch_script.cpp local_ranks.cpp own_program.cpp requeue.cpp run_status.cpp submission.cpp
  USES train)
foreach(script train.sbatch train-mpirun.sbatch)
  stint_embed_text(stint_jobs "${PROJECT_SOURCE_DIR}/slurm/${script}")
endforeach()

stint_module(report
  SOURCES axis.cpp charts.cpp curve.cpp page.cpp run_story.cpp
  USES jobs)
foreach(part page.css page.js)
  stint_embed_text(stint_report "${CMAKE_CURRENT_SOURCE_DIR}/report/${part}")
endforeach()

stint_module(cli
  SOURCES flag_reference.cpp infer_commands.cpp inspect_command.cpp main.cpp on_ranks.cpp
          pack_command.cpp report_command.cpp requeue_command.cpp selftest_command.cpp
          status_command.cpp submit_command.cpp table.cpp train_command.cpp train_flags.cpp
          verify_command.cpp
  USES infer report selftest
  VENDOR cxxopts::cxxopts)
# std::regex overflows the stack on a long argument, and stops at a newline.
target_compile_definitions(stint_cli PRIVATE CXXOPTS_NO_REGEX)

add_executable(stint cli/stint.cpp)
target_link_libraries(stint PRIVATE stint_cli)
set_target_properties(stint PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/bin")
stint_compile_options(stint)

# For users' own programs. It holds every module, so that they need only libtorch beside it.
add_library(stint_library SHARED $<TARGET_OBJECTS:stint_cli> $<TARGET_OBJECTS:stint_model>)
add_library(stint::stint ALIAS stint_library)
target_link_libraries(stint_library PRIVATE stint_cli stint::dnnl PUBLIC stint::torch)
target_compile_features(stint_library PUBLIC cxx_std_20)
set(public stint.hpp base/error.hpp base/tensor_spec.hpp cli/main.hpp model/model.hpp
           model/model_options.hpp model/registry.hpp)
list(TRANSFORM public PREPEND "${PROJECT_SOURCE_DIR}/include/stint/")
target_sources(stint_library PUBLIC FILE_SET HEADERS BASE_DIRS "${PROJECT_SOURCE_DIR}/include" FILES ${public})
set_target_properties(stint_library PROPERTIES
  OUTPUT_NAME stint EXPORT_NAME stint SOVERSION 0 LINKER_LANGUAGE CXX)
