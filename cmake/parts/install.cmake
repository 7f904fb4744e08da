# `cmake --install`: the command, the header, the library with its pkg-config and CMake files, and the Python
# files that the command runs. A wheel has its own layout, in wheel.cmake.
if(SKBUILD)
  return()
endif()
include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

target_include_directories(traincast INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
                                               $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
# Libraries from outside the system's folders, such as a conda environment's, are still found.
set_target_properties(traincast traincast_cli PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
install(TARGETS traincast EXPORT traincast)
install(TARGETS traincast_cli)
install(FILES include/traincast.h TYPE INCLUDE)
install(FILES LICENSE TYPE DOC)
install(DIRECTORY python/traincast DESTINATION share/traincast/python PATTERN __pycache__ EXCLUDE)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/traincast)
install(EXPORT traincast NAMESPACE traincast:: FILE traincastConfig.cmake DESTINATION ${package_folder})
write_basic_package_version_file(traincastConfigVersion.cmake COMPATIBILITY SameMajorVersion)
install(FILES ${PROJECT_BINARY_DIR}/traincastConfigVersion.cmake DESTINATION ${package_folder})

# Paths are relative to the file itself, so --prefix may be chosen at installation.
file(RELATIVE_PATH headers ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_FULL_INCLUDEDIR})
file(WRITE ${PROJECT_BINARY_DIR}/traincast.pc "libdir=\${pcfiledir}/..
includedir=\${pcfiledir}/${headers}

Name: traincast
Description: Forecasts of the time, memory and cost of training a neural network
Version: ${PROJECT_VERSION}
Cflags: -I\${includedir}
Libs: -L\${libdir} -Wl,-rpath,\${libdir} -ltraincast
")
install(FILES ${PROJECT_BINARY_DIR}/traincast.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
