# The mock for CUDA that the tests run the collector against. It is never installed.
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
set(CMAKE_C_VISIBILITY_PRESET default)
include_directories(SYSTEM ${CUPTI_INCLUDE_DIR} ${CUDA_INCLUDE_DIR} ${CUPTI_SHIM_DIR})

# Both have the names of the real libraries: the collector looks for a loaded libcupti, and reports
# know CUDA's own frames by their library.
add_library(mock_cupti SHARED buffers.c cupti.c)
if(has_counters)
  target_sources(mock_cupti PRIVATE host.c pc_sampling.c pm_sampling.c range_profiler.c)
else()
  target_sources(mock_cupti PRIVATE no_profiler.c)
endif()
set_target_properties(mock_cupti PROPERTIES OUTPUT_NAME cupti SOVERSION 13)
target_compile_definitions(mock_cupti PRIVATE REAL_CUPTI="${CUPTI_LIBRARY}")
target_link_libraries(mock_cupti PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
# libhprof exports one of CUPTI's names too.
target_link_options(mock_cupti PRIVATE LINKER:-Bsymbolic)

add_library(mock_cudart SHARED driver.c kernels.c memory.c streams.c)
set_target_properties(mock_cudart PROPERTIES OUTPUT_NAME cudart SOVERSION 13)
target_link_libraries(mock_cudart PUBLIC mock_cupti Threads::Threads ${CMAKE_DL_LIBS})

foreach(program replay_capture replay_rows)
  add_executable(${program} ${program}.c)
  target_link_libraries(${program} PRIVATE mock_cudart)
endforeach()

if(has_counters)
  add_executable(wrong_order wrong_order.c)
  target_link_libraries(wrong_order PRIVATE mock_cupti)
endif()

file(GENERATE OUTPUT ${CMAKE_CURRENT_BINARY_DIR}/toolkit.txt
     CONTENT "${CUPTI_LIBRARY}\n${CUPTI_INCLUDE_DIR}\n${CUDA_INCLUDE_DIR}\n")
