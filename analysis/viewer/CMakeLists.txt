file(GLOB_RECURSE page CONFIGURE_DEPENDS page/*.html page/*.css page/*.js)
add_custom_command(OUTPUT page.c
  COMMAND ${Python3_EXECUTABLE} ${CMAKE_CURRENT_SOURCE_DIR}/embed.py
          ${CMAKE_CURRENT_SOURCE_DIR}/page page.c
  DEPENDS embed.py ${page} VERBATIM)

file(GLOB sources CONFIGURE_DEPENDS *.c timeline/*.c)
add_library(hp_viewer STATIC ${sources} ${CMAKE_CURRENT_BINARY_DIR}/page.c)
target_link_libraries(hp_viewer PUBLIC hp_analysis hp_merge PRIVATE Deflate)

# Without the library there is still a hprof-view, which says what it lacks.
find_path(MICROHTTPD_INCLUDE_DIR microhttpd.h)
find_library(MICROHTTPD_LIBRARY microhttpd)
add_executable(hprof-view ../commands/hprof_view.c ../commands/command.c)
target_link_libraries(hprof-view hp_viewer)
install(TARGETS hprof-view DESTINATION bin)
if(MICROHTTPD_INCLUDE_DIR AND MICROHTTPD_LIBRARY)
  message(STATUS "Found libmicrohttpd: ${MICROHTTPD_LIBRARY}")
  file(GLOB server CONFIGURE_DEPENDS server/*.c)
  target_sources(hprof-view PRIVATE ${server})
  target_compile_definitions(hprof-view PRIVATE HP_HAVE_MICROHTTPD)
  hprof_import(Microhttpd ${MICROHTTPD_INCLUDE_DIR} ${MICROHTTPD_LIBRARY})
  target_link_libraries(hprof-view Microhttpd)
else()
  message(STATUS "No libmicrohttpd, so hprof-view cannot serve; libmicrohttpd-dev brings it")
endif()
