# Run at the end of a wheel's installation. Each linked library is copied in under a new name, so that it can
# never stand in for another copy that Python loads, such as its own SQLite.
set(folder "$ENV{DESTDIR}${CMAKE_INSTALL_PREFIX}/traincast/_native")
set(binaries "${folder}/libtraincast.so" "${folder}/traincast")
file(GET_RUNTIME_DEPENDENCIES LIBRARIES ${binaries} RESOLVED_DEPENDENCIES_VAR libraries
     PRE_EXCLUDE_REGEXES "^ld-" "^lib(c|m|dl|pthread|rt|gcc_s)\\.so")

function(patch)
  execute_process(COMMAND "${patchelf}" ${ARGN} RESULT_VARIABLE status)
  if(status)
    message(FATAL_ERROR "patchelf ${ARGN} failed")
  endif()
endfunction()

foreach(library IN LISTS libraries)
  get_filename_component(name "${library}" NAME)
  get_filename_component(stem "${library}" NAME_WE)
  get_filename_component(original "${library}" REALPATH)
  string(REPLACE ".so" "-traincast.so" new_name "${name}")
  configure_file("${original}" "${folder}/${new_name}" COPYONLY)
  patch(--set-soname "${new_name}" "${folder}/${new_name}")
  list(APPEND binaries "${folder}/${new_name}")
  list(APPEND renamings --replace-needed "${name}" "${new_name}")

  # Where Debian and Fedora keep the library's licence.
  string(REGEX REPLACE "^lib|-.*$" "" project "${stem}")
  string(REGEX REPLACE "^z$" "zlib" project "${project}")
  file(GLOB notices "/usr/share/doc/lib${project}*/copyright" "/usr/share/doc/${project}1g/copyright"
       "/usr/share/licenses/${project}*/*")
  if(notices)
    list(GET notices 0 notice)
    configure_file("${notice}" "${licences}/${project}.txt" COPYONLY)
  endif()
endforeach()

foreach(binary IN LISTS binaries)
  patch(${renamings} "${binary}")
  patch(--set-rpath "$ORIGIN" "${binary}")
endforeach()
