find_package(CLI11 REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.cc)
add_executable(hloom ${sources})
hloom_compile_by_folder(hloom)
target_link_libraries(hloom PRIVATE ${HLOOM_LIBRARIES} CLI11::CLI11 Threads::Threads)
target_compile_definitions(hloom PRIVATE HLOOM_VERSION="${PROJECT_VERSION}")
