cmake_minimum_required(VERSION 3.25)
project(reprise VERSION 0.1.0 LANGUAGES C CXX)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_OPTIMIZE_DEPENDENCIES ON) # A static library need not wait for the Rust that it links with.
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()

include(cmake/CompileTime.cmake)
include(cmake/Lock.cmake)
include(cmake/Systems.cmake)
include(cmake/Engine.cmake)
include(cmake/GgmlSource.cmake)
include(cmake/Libraries.cmake)

# From here on, the flags are for reprise's own code.
set(CMAKE_UNITY_BUILD ${REPRISE_UNITY_BUILD})
set(REPRISE_SANITIZE "" CACHE STRING "Sanitizers, as for -fsanitize")
add_compile_options(-Wall -Wextra -Wshadow -Wno-missing-field-initializers)
add_compile_options($<$<CXX_COMPILER_ID:GNU>:-Wno-subobject-linkage>) # GCC takes a unity build's sources for headers.
add_compile_options($<$<CXX_COMPILER_ID:GNU>:-Wno-restrict>) # GCC 12 sees overlaps in std::string that are not there.
if(REPRISE_SANITIZE)
  add_compile_options(-fsanitize=${REPRISE_SANITIZE} -fno-sanitize-recover=all -D_GLIBCXX_ASSERTIONS)
  add_link_options(-fsanitize=${REPRISE_SANITIZE})
endif()

# One library for each folder of src/. The arguments after its name are all that it may use.
function(add_layer name)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/${name}/*.cpp)
  if(sources)
    add_library(reprise_${name} STATIC ${sources})
    target_include_directories(reprise_${name} PUBLIC src)
  else()
    add_library(reprise_${name} INTERFACE)
  endif()
  target_link_libraries(reprise_${name} ${ARGN})
endfunction()

add_layer(base PUBLIC Threads::Threads PRIVATE reprise_rust fmt)
add_layer(types INTERFACE reprise_base)
add_layer(hub PUBLIC reprise_base PRIVATE httplib json spdlog)
add_layer(engine PUBLIC reprise_types PRIVATE llama mtmd stb_image webp spdlog)
add_layer(cache PUBLIC reprise_types)
add_layer(store PUBLIC reprise_types PRIVATE spdlog xxhash)
add_layer(kv PUBLIC reprise_engine reprise_cache reprise_store PRIVATE spdlog)
add_layer(speculation PUBLIC reprise_kv)
add_layer(scheduler PUBLIC reprise_speculation PRIVATE spdlog)
add_layer(chat PUBLIC reprise_types json PRIVATE dtl reprise_rust)
add_layer(grammar PUBLIC reprise_engine reprise_chat PRIVATE reprise_rust fmt)
add_layer(prompt PUBLIC reprise_cache reprise_grammar PRIVATE spdlog)
add_layer(explain PUBLIC reprise_scheduler reprise_chat PRIVATE spdlog)
add_layer(generate PUBLIC reprise_prompt reprise_explain PRIVATE spdlog)
add_layer(serving PUBLIC reprise_hub reprise_generate PRIVATE spdlog)
add_layer(api PUBLIC reprise_serving PRIVATE httplib prometheus spdlog)
add_layer(cli PUBLIC reprise_api PRIVATE argparse simpleini spdlog)
# These only run at start and for downloads.
optimize_less(-O1 reprise_cli reprise_hub)
# These have no loops that -O3 would vectorize.
optimize_less(-O2 reprise_api reprise_serving reprise_generate reprise_explain reprise_prompt reprise_grammar reprise_chat)
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND CMAKE_CXX_COMPILER_VERSION VERSION_GREATER_EQUAL 13)
  target_compile_options(reprise_api PRIVATE -Wno-dangling-reference) # A Field's text lies in the request, not in the Field.
endif()
# The simulation links these layers without the parts of the engine that these files need.
set_property(SOURCE src/kv/self_check.cpp src/speculation/drafters/model_drafter.cpp PROPERTY SKIP_UNITY_BUILD_INCLUSION ON)
set_property(SOURCE src/engine/backend_files.cpp PROPERTY COMPILE_DEFINITIONS REPRISE_BACKEND_DIR="${REPRISE_BACKEND_DIR}")
target_compile_definitions(reprise_engine PRIVATE REPRISE_ENGINE_BUILD="${engine_origin} build for ${CMAKE_SYSTEM_PROCESSOR}")
if(ggml_internals)
  target_include_directories(reprise_engine SYSTEM PRIVATE "${ggml_internals}")
  target_compile_definitions(reprise_engine PRIVATE REPRISE_GGML_INTERNALS="${GGML_VERSION}")
endif()
target_compile_definitions(reprise_base PUBLIC REPRISE_VERSION="${PROJECT_VERSION}")

add_executable(reprise src/main.cpp)
target_link_libraries(reprise PRIVATE reprise_cli spdlog)

if(WIN32)
  target_link_libraries(reprise_base PUBLIC dbghelp INTERFACE windows_manifest)
endif()

add_subdirectory(kernels)
include(cmake/Page.cmake)
include(cmake/Install.cmake)

enable_testing()
add_subdirectory(tests EXCLUDE_FROM_ALL)
