add_library(hp_in_program INTERFACE)
