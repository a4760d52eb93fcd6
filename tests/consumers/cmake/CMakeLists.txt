# A project that uses an installed cudnnxx. The tests copy the README's two programs beside it.
cmake_minimum_required(VERSION 3.20)
project(consumer CXX)

find_package(cudnnxx 0.1 REQUIRED)

if(TARGET cudnnxx::cudnnxx)
  add_executable(convolution convolution.cpp)
  target_link_libraries(convolution PRIVATE cudnnxx::cudnnxx)
endif()
if(TARGET cudnnxx::autograd)
  add_executable(train_step train_step.cpp)
  target_link_libraries(train_step PRIVATE cudnnxx::autograd)
endif()
