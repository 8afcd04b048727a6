# The stand-in for CUDA that the tests run the collector against. It is never installed.
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
set(CMAKE_C_VISIBILITY_PRESET default)
include_directories(SYSTEM ${CUPTI_INCLUDE_DIR} ${CUDA_INCLUDE_DIR} ${CUPTI_SHIM_DIR})

# Both have the names of the real libraries: the collector looks for a loaded libcupti, and reports
# know CUDA's own frames by their library.
add_library(stand_in_cupti SHARED buffers.c cupti.c)
if(has_counters)
  target_sources(stand_in_cupti PRIVATE host.c pc_sampling.c pm_sampling.c range_profiler.c)
else()
  target_sources(stand_in_cupti PRIVATE no_profiler.c)
endif()
set_target_properties(stand_in_cupti PROPERTIES OUTPUT_NAME cupti SOVERSION 13)
target_compile_definitions(stand_in_cupti PRIVATE REAL_CUPTI="${CUPTI_LIBRARY}")
target_link_libraries(stand_in_cupti PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
# libhprof exports one of CUPTI's names too.
target_link_options(stand_in_cupti PRIVATE LINKER:-Bsymbolic)

add_library(stand_in_cudart SHARED driver.c kernels.c memory.c streams.c)
set_target_properties(stand_in_cudart PROPERTIES OUTPUT_NAME cudart SOVERSION 13)
target_link_libraries(stand_in_cudart PUBLIC stand_in_cupti Threads::Threads ${CMAKE_DL_LIBS})

foreach(program replay_capture replay_rows)
  add_executable(${program} ${program}.c)
  target_link_libraries(${program} PRIVATE stand_in_cudart)
endforeach()

if(has_counters)
  add_executable(wrong_order wrong_order.c)
  target_link_libraries(wrong_order PRIVATE stand_in_cupti)
endif()

file(GENERATE OUTPUT ${CMAKE_CURRENT_BINARY_DIR}/toolkit.txt
     CONTENT "${CUPTI_LIBRARY}\n${CUPTI_INCLUDE_DIR}\n${CUDA_INCLUDE_DIR}\n")
