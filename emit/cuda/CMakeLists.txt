hloom_library(hloom_cuda FOLDERS . ir kernels program LINKS hloom_graph nlohmann_json::nlohmann_json)
# GCC 12 mistakes the unused half of absl::InlinedVector for a value that is read.
target_compile_options(hloom_cuda PRIVATE $<$<CXX_COMPILER_ID:GNU>:-Wno-maybe-uninitialized>)

# Every bundle gets a copy of files/, so the binary carries their text.
file(GLOB_RECURSE paths CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/files files/*)
set(table ${CMAKE_CURRENT_BINARY_DIR}/fixed_files.inc)
file(WRITE ${table}.new "")
foreach(path ${paths})
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS files/${path})
  file(READ files/${path} contents)
  file(APPEND ${table}.new "{\"${path}\", R\"hloom_file(${contents})hloom_file\"},\n")
endforeach()
file(COPY_FILE ${table}.new ${table} ONLY_IF_DIFFERENT)
target_include_directories(hloom_cuda PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
