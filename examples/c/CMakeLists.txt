cmake_minimum_required(VERSION 3.18)
project(forecast C)

find_package(traincast 0.1 REQUIRED)
add_executable(forecast forecast.c)
target_link_libraries(forecast PRIVATE traincast::traincast)
