add_library(hp_base STATIC base/error.c base/map.c base/memory.c base/options.c base/rank_set.c)

add_library(hp_format STATIC format/chunk.c format/quick_deflate.c format/schema.c format/writer.c)
set_source_files_properties(format/writer.c PROPERTIES COMPILE_OPTIONS -fno-tree-vectorize)
target_include_directories(hp_format SYSTEM PUBLIC ${HDF5_C_INCLUDE_DIRS})
target_link_libraries(hp_format PUBLIC hp_base Deflate ${HDF5_C_LIBRARIES})

# What hprof-run, the recorder and the preloaded library share. It knows no HDF5.
add_library(hp_protocol STATIC format/folder.c format/ring.c format/setup.c)
target_link_libraries(hp_protocol PUBLIC hp_base)

add_library(hp_recorder STATIC
  recorder/elf_slim.c recorder/gpu.c recorder/images.c recorder/output.c recorder/paths.c
  recorder/pid.c recorder/processes.c recorder/reader.c recorder/regions.c recorder/timeline.c
  recorder/totals.c)
target_link_libraries(hp_recorder PUBLIC hp_format hp_protocol Threads::Threads)

add_library(hp_settings STATIC launch/settings.c)
target_link_libraries(hp_settings PUBLIC hp_base)

if(HPROF_SANITIZE)
  return()
endif()

# libunwind is loaded at run time, from here if that still exists.
hprof_require(Unwind libunwind.h unwind libunwind-dev)
get_filename_component(unwind_folder ${Unwind_LIBRARY} DIRECTORY)

add_library(hp_probe OBJECT
  collectors/cuda.c collectors/list.c collectors/nvtx.c collectors/regions.c collectors/sample.c
  probe/calls.c probe/cpu_time.c probe/frame_rule.c probe/lane.c probe/link.c probe/modules.c
  probe/path_cache.c probe/process.c probe/signals.c probe/stack.c probe/stats.c
  probe/symbols.c probe/thread.c)
target_include_directories(hp_probe SYSTEM PRIVATE ${Unwind_INCLUDE_DIR})
target_compile_definitions(hp_probe PRIVATE HP_UNWIND_FOLDER="${unwind_folder}")
target_link_libraries(hp_probe PUBLIC hp_protocol Threads::Threads ${CMAKE_DL_LIBS})

add_subdirectory(collectors/cupti)

add_executable(hprof-recorder recorder/main.c)
target_link_libraries(hprof-recorder PRIVATE hp_recorder)
set_target_properties(hprof-recorder PROPERTIES
                      RUNTIME_OUTPUT_DIRECTORY ${CMAKE_LIBRARY_OUTPUT_DIRECTORY})
install(TARGETS hprof-recorder DESTINATION ${HPROF_PRIVATE_DIR})

add_executable(hprof-run
  launch/facts.c launch/launcher.c launch/main.c launch/node.c launch/program.c launch/spawn.c
  launch/status.c)
target_compile_definitions(hprof-run PRIVATE HP_PRIVATE_DIR="${HPROF_PRIVATE_DIR}"
                           HP_UNWIND_FOLDER="${unwind_folder}")
target_link_libraries(hprof-run PRIVATE hp_settings hp_protocol ${CMAKE_DL_LIBS})
install(TARGETS hprof-run DESTINATION bin)
