# For a project that takes cudnnxx in with FetchContent or add_subdirectory: it gives the target cudnnxx::cudnnxx.
# Autograd, the programs, the tests and installing are Meson's.
cmake_minimum_required(VERSION 3.20)
project(cudnnxx LANGUAGES CXX)

set(CUDNNXX_TOOLKIT_ROOT "${CUDAToolkit_ROOT}" CACHE PATH "The folder of CUDA's include and lib; by default it is searched for")
set(CUDNNXX_CUDNN_ROOT "${CUDNN_ROOT}" CACHE PATH "The folder of cuDNN's include and lib; by default it is searched for")

find_package(Python3 3.10 REQUIRED COMPONENTS Interpreter)
set(arguments "--cuda-root=${CUDNNXX_TOOLKIT_ROOT}" "--cudnn-root=${CUDNNXX_CUDNN_ROOT}")
if(CMAKE_CUDA_COMPILER)
  list(APPEND arguments "--nvcc=${CMAKE_CUDA_COMPILER}")
endif()
execute_process(
  COMMAND "${Python3_EXECUTABLE}" "${PROJECT_SOURCE_DIR}/toolchain/locate.py" ${arguments}
  OUTPUT_VARIABLE located ERROR_VARIABLE located RESULT_VARIABLE failed)
if(failed)
  string(REPLACE "-Dtoolkit_root" "CUDNNXX_TOOLKIT_ROOT" located "${located}")
  string(REPLACE "-Dcudnn_root" "CUDNNXX_CUDNN_ROOT" located "${located}")
  message(FATAL_ERROR "${located}")
endif()
foreach(name cudart cudnn include_folders library_folders)
  string(REGEX MATCH "\n${name}=([^\n]*)" line "${located}")
  string(REPLACE ":" ";" ${name} "${CMAKE_MATCH_1}")
endforeach()

if(NOT TARGET fmt::fmt)
  find_package(fmt 9 QUIET)
endif()
if(NOT TARGET fmt::fmt)
  file(READ subprojects/fmt.wrap wrap)
  string(REGEX MATCH "source_url = ([^\r\n]*).*source_hash = ([0-9a-f]*)" line "${wrap}")
  include(FetchContent)
  FetchContent_Declare(fmt URL "${CMAKE_MATCH_1}" URL_HASH "SHA256=${CMAKE_MATCH_2}")
  set(CMAKE_POSITION_INDEPENDENT_CODE ON)
  FetchContent_MakeAvailable(fmt)
endif()
find_package(Threads REQUIRED)

# Each folder is compiled as one file, as Meson does it.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS cudnnxx/src/*.cpp)
foreach(source IN LISTS sources)
  get_filename_component(folder "${source}" DIRECTORY)
  file(RELATIVE_PATH folder "${PROJECT_SOURCE_DIR}/cudnnxx/src" "${folder}")
  string(MAKE_C_IDENTIFIER "${folder}" folder)
  set_source_files_properties("${source}" PROPERTIES UNITY_GROUP ${folder})
endforeach()

add_library(cudnnxx ${sources})
add_library(cudnnxx::cudnnxx ALIAS cudnnxx)
set_target_properties(cudnnxx PROPERTIES POSITION_INDEPENDENT_CODE ON UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
target_compile_features(cudnnxx PUBLIC cxx_std_20)
target_include_directories(cudnnxx PUBLIC cudnnxx/include PRIVATE cudnnxx/src)
target_include_directories(cudnnxx SYSTEM PUBLIC ${include_folders})
target_link_libraries(cudnnxx PUBLIC ${cudnn} ${cudart} fmt::fmt PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
# NVRTC is opened at run time, from these folders too.
foreach(folder IN LISTS library_folders)
  target_link_options(cudnnxx PUBLIC "LINKER:--enable-new-dtags,-rpath,${folder}")
endforeach()
