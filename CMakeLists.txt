cmake_minimum_required(VERSION 3.18)
include(mpiwrap/compiler.cmake)
project(hprof VERSION 0.1.0 LANGUAGES C)

option(HPROF_WERROR "Treat compiler warnings as errors" OFF)
option(HPROF_SANITIZE "Build the post-run commands and unit tests alone, with ASan and UBSan" OFF)
option(HPROF_STATIC_HDF5 "Link the recorder to libhdf5.a where there is one" ON)
option(HPROF_PACKAGE "Prepare the packages for CPack, as scripts/package.sh does" OFF)
option(HPROF_TESTS "Build the unit tests" OFF)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE RelWithDebInfo CACHE STRING "Build type" FORCE)
endif()
set(CMAKE_C_STANDARD 11)
set(CMAKE_C_STANDARD_REQUIRED ON)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

# The build tree has the layout of an installation, and commands find lib/hprof from their own
# place, so both can be moved.
set(HPROF_PRIVATE_DIR lib/hprof)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/${HPROF_PRIVATE_DIR})
# DT_RPATH outranks LD_LIBRARY_PATH, where a job may have put another HDF5.
set(CMAKE_INSTALL_RPATH_USE_LINK_PATH ON)
add_link_options(LINKER:--disable-new-dtags LINKER:--as-needed)
# The merge knows a module by its build ID, which not every compiler asks for.
add_link_options(LINKER:--build-id)

include_directories(${PROJECT_SOURCE_DIR})
add_compile_definitions(_GNU_SOURCE HP_VERSION="${PROJECT_VERSION}")
add_compile_options(-Wall -Wextra -Wshadow $<$<BOOL:${HPROF_WERROR}>:-Werror>)
# With -O3 or -flto, GCC 12 may take a static variable for a constant although it is written through
# a pointer, and put it into read-only memory (GCC bug 107769).
if(CMAKE_C_COMPILER_ID STREQUAL GNU AND CMAKE_C_COMPILER_VERSION MATCHES "^12[.]")
  add_compile_options(-fno-ipa-reference-addressable)
endif()
if(HPROF_SANITIZE)
  add_compile_options(-fsanitize=address,undefined -fno-sanitize-recover=all)
  add_link_options(-fsanitize=address,undefined)
endif()

# hprof_import(TARGET INCLUDE_DIRS LIBRARY...) makes a target of another project's library. The
# package's programs link static archives instead.
set(HPROF_ARCHIVES ${PROJECT_BINARY_DIR}/portable/archives.ld)
function(hprof_import target include_dirs)
  add_library(${target} INTERFACE IMPORTED GLOBAL)
  target_include_directories(${target} INTERFACE ${include_dirs})
  foreach(library ${ARGN})
    target_link_libraries(${target} INTERFACE
      $<IF:$<BOOL:$<TARGET_PROPERTY:IS_PORTABLE>>,${HPROF_ARCHIVES},${library}>)
  endforeach()
endfunction()

# hprof_require(TARGET HEADER LIBRARY PACKAGE) makes an imported target, or names the package.
function(hprof_require target header library package)
  find_path(${target}_INCLUDE_DIR ${header})
  find_library(${target}_LIBRARY ${library})
  if(NOT ${target}_INCLUDE_DIR OR NOT ${target}_LIBRARY)
    message(FATAL_ERROR "lib${library} was not found. Install ${package}, or add the prefix that "
                        "holds it to CMAKE_PREFIX_PATH.")
  endif()
  hprof_import(${target} ${${target}_INCLUDE_DIR} ${${target}_LIBRARY})
  message(STATUS "Found lib${library}: ${${target}_LIBRARY}")
endfunction()

file(MAKE_DIRECTORY ${CMAKE_LIBRARY_OUTPUT_DIRECTORY})
find_package(Python3 3.7 REQUIRED COMPONENTS Interpreter)
find_package(Threads REQUIRED)
include(scripts/build/hdf5.cmake)
hprof_require(Deflate libdeflate.h deflate libdeflate-dev)

if(NOT HPROF_SANITIZE)
  include(scripts/build/old_glibc.cmake)
endif()
add_subdirectory(runtime)
if(NOT HPROF_SANITIZE)
  add_subdirectory(mpiwrap)
  # For the copy of libunwind beside it.
  set_target_properties(hprof PROPERTIES INSTALL_RPATH $ORIGIN BUILD_WITH_INSTALL_RPATH ON
                                         INSTALL_RPATH_USE_LINK_PATH OFF)
endif()
add_subdirectory(merge)
add_subdirectory(analysis)
add_subdirectory(analysis/commands/mpi)
add_subdirectory(scripts/man)
if(HPROF_TESTS)
  enable_testing()
  add_subdirectory(tests/unit)
  add_subdirectory(tests/generator)
endif()

configure_file(scripts/hprof.modulefile.in hprof.modulefile @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/hprof.modulefile DESTINATION share/modulefiles/hprof
        RENAME ${PROJECT_VERSION})
install(DIRECTORY scripts/slurm DESTINATION share/hprof USE_SOURCE_PERMISSIONS)
install(DIRECTORY docs/ DESTINATION share/doc/hprof)
if(HPROF_PACKAGE)
  include(scripts/build/package.cmake)
endif()
