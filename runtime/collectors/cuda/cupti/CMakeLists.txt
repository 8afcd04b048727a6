# The CUDA collector needs CUPTI's headers alone: it opens libcupti at run time.
set(toolkits ${CUDAToolkit_ROOT} $ENV{CUDAToolkit_ROOT} $ENV{CUDA_HOME} $ENV{CUDA_PATH})
set(target_folder targets/${CMAKE_SYSTEM_PROCESSOR}-linux)
find_path(CUPTI_INCLUDE_DIR cupti.h HINTS ${toolkits} PATHS /usr/local/cuda
          PATH_SUFFIXES include extras/CUPTI/include ${target_folder}/include)
find_path(CUDA_INCLUDE_DIR cuda_runtime_api.h HINTS ${CUPTI_INCLUDE_DIR} ${toolkits}
          PATHS /usr/local/cuda PATH_SUFFIXES include ${target_folder}/include)
set(fix "Install cuda-cupti-dev-12-1 or later from NVIDIA, or cuda-cupti-dev, cuda-cudart-dev and "
        "cuda-crt from conda-forge, or set CUDAToolkit_ROOT.")
if(NOT CUPTI_INCLUDE_DIR OR NOT CUDA_INCLUDE_DIR)
  message(STATUS "No CUDA collector: CUPTI's headers were not found. " ${fix})
  return()
endif()
file(STRINGS ${CUPTI_INCLUDE_DIR}/cupti_version.h version REGEX "^#define CUPTI_API_VERSION ")
string(REGEX MATCH "[0-9]+" version "${version}")
if(NOT version GREATER_EQUAL 18)
  message(STATUS "No CUDA collector: ${CUPTI_INCLUDE_DIR} is older than CUPTI 12.1. " ${fix})
  return()
endif()
message(STATUS "CUDA collector for CUPTI: ${CUPTI_INCLUDE_DIR}")

find_library(CUPTI_LIBRARY cupti HINTS ${CUPTI_INCLUDE_DIR}/.. PATH_SUFFIXES lib64 lib)
set(cupti_folder ${CUPTI_INCLUDE_DIR}/../lib64)
if(CUPTI_LIBRARY)
  get_filename_component(cupti_folder ${CUPTI_LIBRARY} DIRECTORY)
endif()
set(HPROF_CUPTI_FOLDER "" CACHE PATH "Where to look for libcupti last (default: where it is now)")
if(HPROF_CUPTI_FOLDER)
  set(cupti_folder ${HPROF_CUPTI_FOLDER})
endif()

if(EXISTS ${CUPTI_INCLUDE_DIR}/cupti_range_profiler.h)
  set(has_counters ON)
  file(GLOB metrics CONFIGURE_DEPENDS metrics/*.c)
  list(FILTER metrics EXCLUDE REGEX /absent.c$)
else()
  set(metrics metrics/absent.c)
  message(STATUS "No --gpu-metrics: it needs the headers of CUPTI 12.6 or later (cuda-cupti-dev)")
endif()
# cupti_profiler_host.h includes C++'s <string>, and uses nothing of it.
set(CUPTI_SHIM_DIR ${CMAKE_CURRENT_BINARY_DIR}/shim)
file(CONFIGURE OUTPUT ${CUPTI_SHIM_DIR}/string CONTENT "\n")

file(GLOB sources CONFIGURE_DEPENDS *.c)
add_library(hprof-cuda MODULE
  ${sources} ${metrics} ${PROJECT_SOURCE_DIR}/runtime/format/tables/gpu_metrics.c)
target_include_directories(hprof-cuda SYSTEM PRIVATE
  ${CUPTI_INCLUDE_DIR} ${CUDA_INCLUDE_DIR} ${CUPTI_SHIM_DIR})
target_compile_definitions(hprof-cuda PRIVATE HP_CUPTI_FOLDER="${cupti_folder}")
target_link_libraries(hprof-cuda PRIVATE hp_in_program hp_base Threads::Threads ${CMAKE_DL_LIBS})
target_link_options(hprof-cuda PRIVATE LINKER:-z,defs LINKER:-z,nodelete)
install(TARGETS hprof-cuda DESTINATION ${HPROF_PRIVATE_DIR})

if(HPROF_TESTS AND CUPTI_LIBRARY)
  add_subdirectory(${PROJECT_SOURCE_DIR}/tests/mocks/cuda
                   ${PROJECT_BINARY_DIR}/tests/mocks/cuda)
endif()
