# The man page and the completion scripts, which the command itself prints. pip's users ask it for them.
if(SKBUILD OR CMAKE_CROSSCOMPILING)
  return()
endif()
include(GNUInstallDirs)

function(traincast_install_printed name destination)
  set(file ${PROJECT_BINARY_DIR}/shell/${name})
  install(CODE "file(MAKE_DIRECTORY \"${PROJECT_BINARY_DIR}/shell\")
execute_process(COMMAND \"$<TARGET_FILE:traincast_cli>\" ${ARGN} OUTPUT_FILE \"${file}\" RESULT_VARIABLE status)
if(status)
  message(FATAL_ERROR \"traincast could not print ${name}\")
endif()")
  install(FILES ${file} DESTINATION ${destination})
endfunction()

traincast_install_printed(traincast.1 ${CMAKE_INSTALL_MANDIR}/man1 --man)
traincast_install_printed(traincast ${CMAKE_INSTALL_DATADIR}/bash-completion/completions "--completion bash")
traincast_install_printed(_traincast ${CMAKE_INSTALL_DATADIR}/zsh/site-functions "--completion zsh")
