# How the program is linked, installed and packaged.

if(HLOOM_STATIC)
  # Debian's abseil has archives beside its shared libraries, but no targets for them.
  get_directory_property(abseil_targets IMPORTED_TARGETS)
  list(FILTER abseil_targets INCLUDE REGEX "^absl::")
  foreach(target ${abseil_targets})
    get_target_property(configurations ${target} IMPORTED_CONFIGURATIONS)
    if(configurations)
      list(GET configurations 0 configuration)
      get_target_property(library ${target} IMPORTED_LOCATION_${configuration})
      string(REGEX REPLACE "\\.so[.0-9]*$" ".a" archive ${library})
      set_target_properties(${target} PROPERTIES IMPORTED_LOCATION_${configuration} ${archive})
    endif()
  endforeach()
  # Relocating a position-independent program is a fifth of its start-up.
  target_link_options(hloom PRIVATE -no-pie -static-libstdc++ -static-libgcc LINKER:--gc-sections)
endif()

include(GNUInstallDirs)
set_target_properties(hloom PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
install(TARGETS hloom)
install(FILES README.md TYPE DOC OPTIONAL)
install(DIRECTORY docs samples TYPE DOC OPTIONAL PATTERN __pycache__ EXCLUDE)

set(CPACK_GENERATOR TGZ DEB)
set(CPACK_PACKAGE_CONTACT "The hloom developers")
set(CPACK_PACKAGE_DESCRIPTION "hloom reads the modules that JAX or PyTorch/XLA dumped, optimizes and verifies them,
and writes a module, a standalone CUDA bundle and a picture.")
set(CPACK_STRIP_FILES ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS graphviz)
set(CPACK_DEBIAN_PACKAGE_SUGGESTS "cmake, g++")
include(CPack)
