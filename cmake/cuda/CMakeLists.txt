# ggml's CUDA back end alone, as a module for an engine that lacks it. scripts/build-cuda builds this project.
cmake_minimum_required(VERSION 3.24) # Given 3.25 here, CMake 3.25.1 fails on a toolkit without nvToolsExt.
project(reprise_cuda LANGUAGES C CXX)
set(GGML_SOURCE "" CACHE PATH "The source of the engine's ggml")

set(BUILD_SHARED_LIBS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}") # ggml puts its modules there.
set(CMAKE_POLICY_DEFAULT_CMP0077 NEW) # The settings below are to override ggml's options.
set(GGML_BACKEND_DL ON)
set(GGML_NATIVE OFF)
set(GGML_CPU OFF)
set(GGML_CCACHE OFF) # Whether it is on the PATH would change each command, and so start the long build anew.
set(GGML_CUDA ON)
set(GGML_CUDA_GRAPHS ON) # As llama.cpp sets it.

# ggml's pool of virtual memory calls the driver's library, of which some toolkits have no stub to link with.
find_package(CUDAToolkit REQUIRED)
if(NOT CUDA_cuda_driver_LIBRARY)
  set(GGML_CUDA_NO_VMM ON)
endif()

# By default the run path would end in an empty entry, which is the current folder.
set(CMAKE_BUILD_WITH_INSTALL_RPATH ON)
set(CMAKE_INSTALL_RPATH "${CUDAToolkit_LIBRARY_DIR}")

add_subdirectory("${GGML_SOURCE}" ggml EXCLUDE_FROM_ALL)

get_target_property(version ggml-base VERSION)
file(CONFIGURE OUTPUT ggml-version CONTENT "${version}\n")
