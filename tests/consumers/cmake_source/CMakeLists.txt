# A project that builds cudnnxx from its sources, in the folder CUDNNXX.
cmake_minimum_required(VERSION 3.20)
project(consumer CXX)

if(BY_FETCH_CONTENT)
  include(FetchContent)
  FetchContent_Declare(cudnnxx SOURCE_DIR "${CUDNNXX}")
  FetchContent_MakeAvailable(cudnnxx)
else()
  add_subdirectory("${CUDNNXX}" cudnnxx)
endif()

add_executable(convolution convolution.cpp)
target_link_libraries(convolution PRIVATE cudnnxx::cudnnxx)
