cmake_minimum_required(VERSION 3.18)
project(traincast VERSION 0.1.0 LANGUAGES C)

option(TRAINCAST_TESTS "Build the C tests" OFF)
option(TRAINCAST_SANITIZE "Build with the address and undefined-behaviour sanitizers" OFF)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
set(CMAKE_C_FLAGS_RELEASE "-O2")
set(CMAKE_C_STANDARD 11)
set(CMAKE_C_STANDARD_REQUIRED ON)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

# Without fused multiply-adds, x86-64 and Arm give the same forecasts.
add_compile_options(-Wall -Wextra -Wshadow -Wstrict-prototypes -Wno-missing-field-initializers
                    -ffp-contract=off -fno-math-errno)
add_compile_definitions(_GNU_SOURCE)
if(TRAINCAST_SANITIZE)
  add_compile_options(-g -O1 -fsanitize=address,undefined,float-cast-overflow -fno-sanitize-recover=all)
  add_link_options(-fsanitize=address,undefined)
endif()

find_package(PkgConfig REQUIRED)
find_package(Threads REQUIRED)
pkg_check_modules(LIBRARIES REQUIRED IMPORTED_TARGET jansson>=2.14 zlib sqlite3 libpcre2-8)

include(cmake/generate.cmake)
file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/*.c)
list(FILTER sources EXCLUDE REGEX "/src/cli/[^/]*$")
traincast_embed_data(sources)
traincast_list_rows(sources command "api/command.h" "src/api/commands/*.c")
traincast_list_rows(sources source "api/models.h" "src/api/sources/*.c")
traincast_list_rows(sources reader "model/reader.h" "src/model/*_reader.c")

add_library(traincast_objects OBJECT ${sources})
target_include_directories(traincast_objects PUBLIC include src)
target_link_libraries(traincast_objects PUBLIC PkgConfig::LIBRARIES Threads::Threads m ${CMAKE_DL_LIBS})
set_source_files_properties(src/api/session.c PROPERTIES COMPILE_DEFINITIONS TC_VERSION="${PROJECT_VERSION}")

add_library(traincast SHARED)
target_link_libraries(traincast PRIVATE traincast_objects)
set_target_properties(traincast PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION 0)

# The command holds its own copy of the library, so it can be copied anywhere. It sees only the public header.
add_library(traincast_static STATIC)
target_link_libraries(traincast_static PRIVATE traincast_objects)
file(GLOB cli_sources CONFIGURE_DEPENDS src/cli/*.c)
add_executable(traincast_cli ${cli_sources})
target_include_directories(traincast_cli PRIVATE include)
target_link_libraries(traincast_cli PRIVATE traincast_static)
set_target_properties(traincast_cli PROPERTIES OUTPUT_NAME traincast)

file(GLOB parts CONFIGURE_DEPENDS cmake/parts/*.cmake)
foreach(part IN LISTS parts)
  include(${part})
endforeach()
