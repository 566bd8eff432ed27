find_package(GTest REQUIRED)

# One program for each folder of *_test.cc files. A folder with a CMakeLists.txt adds its own.
file(GLOB support CONFIGURE_DEPENDS support/*.cc)
add_library(hloom_test_support STATIC ${support})
hloom_compile_by_folder(hloom_test_support)
target_link_libraries(hloom_test_support PUBLIC ${HLOOM_LIBRARIES} GTest::gmock GTest::gtest_main)
target_compile_definitions(hloom_test_support PUBLIC
  HLOOM_SOURCE_DIR="${PROJECT_SOURCE_DIR}" HLOOM_BINARY="${PROJECT_BINARY_DIR}/hloom")
# Tests spend their time in the libraries; optimizing their own code only slows the build.
target_compile_options(hloom_test_support PUBLIC -O0)

file(GLOB folders CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *)
foreach(folder ${folders})
  file(GLOB sources CONFIGURE_DEPENDS ${folder}/*_test.cc)
  if(EXISTS ${CMAKE_CURRENT_SOURCE_DIR}/${folder}/CMakeLists.txt)
    add_subdirectory(${folder})
  elseif(sources)
    add_executable(${folder}_tests ${sources})
    target_link_libraries(${folder}_tests PRIVATE hloom_test_support)
    hloom_compile_by_folder(${folder}_tests)
    add_dependencies(${folder}_tests hloom)
    add_test(NAME ${folder} COMMAND ${folder}_tests --gtest_brief=1)
  endif()
endforeach()
