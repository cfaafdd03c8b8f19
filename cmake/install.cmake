# `cmake --install`: the program, the library, its headers and its CMake package. They still need the libraries
# that they were built with; `./run package` adds those.
include(CMakePackageConfigHelpers)
set(CMAKE_INSTALL_LIBDIR lib CACHE STRING "Where the library is installed")
include(GNUInstallDirs)

file(RELATIVE_PATH from_bin_to_lib ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
set_target_properties(calve_cli PROPERTIES INSTALL_RPATH "$ORIGIN/../lib;$ORIGIN/${from_bin_to_lib}")
# One search path for both trees, or CMake pads the build's with empty entries, which mean the working folder.
set_target_properties(calve calve_cli PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON BUILD_WITH_INSTALL_RPATH ON)
# Before 1.0, a minor version may change the binary interface.
set_target_properties(calve PROPERTIES SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})
# A program may be built with an older compiler, whose C++ runtime lacks symbols that Calve's own has.
target_link_options(calve INTERFACE $<INSTALL_INTERFACE:LINKER:--allow-shlib-undefined>)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/calve)
install(TARGETS calve EXPORT calve INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(TARGETS calve_cli)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/include/calve TYPE INCLUDE)
install(EXPORT calve NAMESPACE calve:: FILE calve-config.cmake DESTINATION ${package_folder})
write_basic_package_version_file(calve-config-version.cmake COMPATIBILITY SameMinorVersion)
install(FILES ${PROJECT_BINARY_DIR}/calve-config-version.cmake DESTINATION ${package_folder})
install(FILES ${PROJECT_SOURCE_DIR}/LICENSE DESTINATION ${CMAKE_INSTALL_DATADIR}/licenses/calve)
