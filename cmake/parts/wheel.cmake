# The wheel: the library, the command and the libraries that they link, all in traincast/_native.
if(NOT SKBUILD)
  return()
endif()
set_property(TARGET traincast PROPERTY VERSION) # a wheel holds no symbolic links
set_property(TARGET traincast PROPERTY SOVERSION)
set_target_properties(traincast traincast_cli PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
install(TARGETS traincast traincast_cli DESTINATION traincast/_native)

if(CMAKE_SYSTEM_NAME STREQUAL Linux)
  find_program(PATCHELF patchelf REQUIRED)
  install(CODE "set(patchelf \"${PATCHELF}\")\nset(licences \"${SKBUILD_METADATA_DIR}/licenses\")")
  install(SCRIPT cmake/bundle.cmake)
endif()
