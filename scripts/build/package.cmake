# The .deb and the relocatable archive, for CPack. It needs a Debian or Ubuntu to build on.
#
# Each program is linked a second time, from the same objects, with the static archives of its
# libraries and against an old glibc. So a package holds no shared library that could take the place
# of a program's own, or that a job's LD_LIBRARY_PATH could replace. CPack installs hprof as usual,
# and then the component "portable" over it.
if(HDF5_IS_PARALLEL)
  message(FATAL_ERROR "A package cannot carry a parallel HDF5. Run scripts/package.sh.")
endif()

get_filename_component(hdf5_folder ${HPROF_HDF5_LIBRARY} DIRECTORY)
set(archives)
foreach(name hdf5 sz aec deflate dw elf lzma bz2 zstd z otf2 sqlite3 microhttpd supc++)
  find_library(HPROF_ARCHIVE_${name} lib${name}.a
               HINTS ${hdf5_folder} ${CMAKE_C_IMPLICIT_LINK_DIRECTORIES})
  if(NOT HPROF_ARCHIVE_${name})
    message(FATAL_ERROR "The package needs lib${name}.a, which scripts/package.sh installs.")
  endif()
  list(APPEND archives ${HPROF_ARCHIVE_${name}})
endforeach()

# hprof-view serves no TLS, and GnuTLS would bring seven more libraries.
execute_process(COMMAND ${CMAKE_NM} --undefined-only ${HPROF_ARCHIVE_microhttpd}
                OUTPUT_VARIABLE imports ERROR_QUIET)
string(REGEX MATCHALL "gnutls_[a-z0-9_]+" tls "${imports}")
list(REMOVE_DUPLICATES tls)
list(JOIN tls " = hp_without_tls;\n" tls)
list(JOIN archives "\" \"" group)
file(CONFIGURE OUTPUT ${HPROF_ARCHIVES} CONTENT "GROUP(\"${group}\")\n")
set(tls_script ${PROJECT_BINARY_DIR}/portable/without_tls.ld)
file(CONFIGURE OUTPUT ${tls_script} CONTENT "${tls} = hp_without_tls;\n")

add_library(hp_portable OBJECT ${CMAKE_CURRENT_LIST_DIR}/portable.c)

function(hprof_list_targets directory result)
  get_directory_property(targets DIRECTORY ${directory} BUILDSYSTEM_TARGETS)
  get_directory_property(children DIRECTORY ${directory} SUBDIRECTORIES)
  foreach(child ${children})
    hprof_list_targets(${child} more)
    list(APPEND targets ${more})
  endforeach()
  set(${result} ${targets} PARENT_SCOPE)
endfunction()

function(hprof_link_portable program destination)
  set(target portable-${program})
  get_target_property(libraries ${program} LINK_LIBRARIES)
  add_executable(${target} $<TARGET_OBJECTS:${program}>)
  target_link_libraries(${target} hp_portable hp_old_glibc ${libraries})
  # MPI's own library needs the build machine's glibc, which is not the one that is linked.
  target_link_options(${target} PRIVATE LINKER:--wrap=__libc_start_main,--allow-shlib-undefined
                      LINKER:--strip-debug ${tls_script})
  if(NOT program MATCHES "^hprof-(run|recorder|merge-mpi)$")
    target_link_options(${target} PRIVATE LINKER:--undefined=__cxa_demangle)
  endif()
  set_target_properties(${target} PROPERTIES
    IS_PORTABLE ON OUTPUT_NAME ${program} LINKER_LANGUAGE C
    RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/portable
    SKIP_BUILD_RPATH ON INSTALL_RPATH "" INSTALL_RPATH_USE_LINK_PATH OFF)
  install(TARGETS ${target} DESTINATION ${destination} ${component})
endfunction()

set(component COMPONENT portable EXCLUDE_FROM_ALL)
# CMake would otherwise keep a file that was linked in the same second.
install(CODE "set(ENV{CMAKE_INSTALL_ALWAYS} 1)" ${component})
hprof_list_targets(${PROJECT_SOURCE_DIR} targets)
foreach(target ${targets})
  get_target_property(type ${target} TYPE)
  if(type STREQUAL EXECUTABLE AND target MATCHES "^hprof-")
    get_target_property(folder ${target} RUNTIME_OUTPUT_DIRECTORY)
    file(RELATIVE_PATH folder ${PROJECT_BINARY_DIR} ${folder})
    hprof_link_portable(${target} ${folder})
  elseif(type STREQUAL MODULE_LIBRARY AND target MATCHES "^hprof")
    set(file "\$ENV{DESTDIR}\${CMAKE_INSTALL_PREFIX}/${HPROF_PRIVATE_DIR}/lib${target}.so")
    install(CODE "execute_process(COMMAND ${CMAKE_STRIP} --strip-debug \"${file}\")" ${component})
    if(NOT target STREQUAL hprof) # whose RPATH is its own folder
      install(CODE "file(RPATH_REMOVE FILE \"${file}\")" ${component})
    endif()
  endif()
endforeach()

set(licences ${PROJECT_BINARY_DIR}/portable/licences)
add_custom_command(
  OUTPUT ${licences}/README
  COMMAND ${CMAKE_CURRENT_LIST_DIR}/licences.sh ${licences} ${archives} ${UnwindGeneric_LIBRARY}
  DEPENDS ${CMAKE_CURRENT_LIST_DIR}/licences.sh ${archives} VERBATIM)
add_custom_target(licences ALL DEPENDS ${licences}/README)
install(DIRECTORY ${licences} DESTINATION share/doc/hprof ${component})

# Every tar can read gzip.
set(CPACK_GENERATOR TGZ DEB)
set(CPACK_SOURCE_GENERATOR "")
set(CPACK_VERBATIM_VARIABLES ON)
set(CPACK_INSTALL_CMAKE_PROJECTS ${PROJECT_BINARY_DIR} hprof ALL /
                                 ${PROJECT_BINARY_DIR} hprof portable /)
set(CPACK_PACKAGE_FILE_NAME hprof-${PROJECT_VERSION}-linux-${CMAKE_SYSTEM_PROCESSOR})
set(CPACK_PACKAGE_CONTACT "The hprof developers <hprof@localhost>")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "profiler for MPI programs")
set(CPACK_PACKAGE_DESCRIPTION "From one run of an unmodified program, hprof tells which rank is slow, in
which function, and who waits for it.")
# The packager's umask must not keep other users out.
set(CPACK_INSTALL_DEFAULT_DIRECTORY_PERMISSIONS OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ
    GROUP_EXECUTE WORLD_READ WORLD_EXECUTE)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_DEPENDS "libc6 (>= ${HPROF_OLDEST_GLIBC})")
# Not a dependency, since a cluster's MPI is seldom a package.
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS "openmpi-bin | mpich")
set(CPACK_DEBIAN_PACKAGE_SUGGESTS libpapi-dev)
include(CPack)
