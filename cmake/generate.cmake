# Sources that the build writes. Each function appends its file to the list named by its first argument.

# Builds every file of data/ into the library (src/base/data.h), but for the documents and the public records.
function(traincast_embed_data list)
  file(GLOB_RECURSE names RELATIVE ${PROJECT_SOURCE_DIR}/data CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/data/*)
  list(FILTER names EXCLUDE REGEX "(\\.md$|^records/)")
  if(APPLE)
    set(section ".const_data")
    set(prefix "_")
  else()
    set(section ".section .rodata")
  endif()
  foreach(name IN LISTS names)
    string(MAKE_C_IDENTIFIER "tc_data_${name}" symbol)
    list(APPEND paths ${PROJECT_SOURCE_DIR}/data/${name})
    string(APPEND code "__asm__(\"${section}\\n${prefix}${symbol}: "
           ".incbin \\\"${PROJECT_SOURCE_DIR}/data/${name}\\\"\\n${prefix}${symbol}_end: .byte 0\\n.text\");\n"
           "extern const char ${symbol}[] HIDDEN, ${symbol}_end[] HIDDEN;\n")
    string(APPEND rows "{\"${name}\", ${symbol}, ${symbol}_end},\n")
  endforeach()
  set(output ${PROJECT_BINARY_DIR}/generated/data.c)
  file(CONFIGURE OUTPUT ${output} @ONLY CONTENT "#include \"base/data.h\"
#define HIDDEN __attribute__((visibility(\"hidden\")))
@code@const tc_data_file tc_data_files[] = {\n@rows@{0}};\n")
  set_source_files_properties(${output} PROPERTIES OBJECT_DEPENDS "${paths}")
  set(${list} ${${list}} ${output} PARENT_SCOPE)
endfunction()

# Lists tc_KIND_NAME in the array tc_KINDs, for each file NAME.c or NAME_KIND.c that matches the pattern.
function(traincast_list_rows list kind header pattern)
  file(GLOB_RECURSE files CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/${pattern})
  foreach(file IN LISTS files)
    get_filename_component(name ${file} NAME_WE)
    string(REGEX REPLACE "_${kind}$" "" name ${name})
    string(APPEND code "extern const tc_${kind} tc_${kind}_${name};\n")
    string(APPEND rows "&tc_${kind}_${name},\n")
  endforeach()
  set(output ${PROJECT_BINARY_DIR}/generated/${kind}s.c)
  file(CONFIGURE OUTPUT ${output} @ONLY CONTENT
       "#include \"@header@\"\n@code@const tc_@kind@ *const tc_@kind@s[] = {\n@rows@NULL};\n")
  set(${list} ${${list}} ${output} PARENT_SCOPE)
endfunction()
