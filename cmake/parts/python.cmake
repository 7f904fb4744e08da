# A build that is not installed finds its Python files in the checkout.
set_source_files_properties(src/external/python.c PROPERTIES
                            COMPILE_DEFINITIONS TC_SOURCE_FOLDER="${PROJECT_SOURCE_DIR}")
