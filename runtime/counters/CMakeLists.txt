# Reading counters, for hprof-run and the preloaded library. PAPI is loaded at run time.
add_library(hp_counters STATIC bank.c events.c names.c papi.c sde.c)
target_link_libraries(hp_counters PUBLIC hp_base Threads::Threads ${CMAKE_DL_LIBS})

add_library(hprof-papi MODULE shim.c)
target_link_libraries(hprof-papi PRIVATE hp_old_glibc ${CMAKE_DL_LIBS})
install(TARGETS hprof-papi DESTINATION ${HPROF_PRIVATE_DIR})
