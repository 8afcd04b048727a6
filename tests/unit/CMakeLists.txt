# Each test_NAME.c is a program that exits 0 when its checks hold. Other sources here are shared.
file(GLOB tests CONFIGURE_DEPENDS */test_*.c)
file(GLOB support CONFIGURE_DEPENDS support/*.c)
add_library(hp_test_support STATIC ${support})
target_link_libraries(hp_test_support PUBLIC hp_viewer hp_export hp_analysis hp_merge hp_recorder hp_settings m)

foreach(source ${tests})
  get_filename_component(name ${source} NAME_WE)
  add_executable(${name} ${source})
  target_link_libraries(${name} hp_test_support)
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
  add_test(NAME ${name} COMMAND ${name})
endforeach()
