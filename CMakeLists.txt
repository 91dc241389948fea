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

set(REPRISE_SANITIZE "" CACHE STRING "Sanitizers, as for -fsanitize")
add_compile_options(-Wall -Wextra -Wshadow -Wno-missing-field-initializers)
add_compile_options($<$<CXX_COMPILER_ID:GNU>:-Wno-restrict>) # GCC 12 sees overlaps in std::string that are not there.
if(REPRISE_SANITIZE)
  add_compile_options(-fsanitize=${REPRISE_SANITIZE} -fno-sanitize-recover=all -D_GLIBCXX_ASSERTIONS)
  add_link_options(-fsanitize=${REPRISE_SANITIZE})
endif()

include(cmake/CompileTime.cmake)
include(cmake/Dependencies.cmake)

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

add_layer(base PUBLIC Threads::Threads PRIVATE BLAKE3::blake3 fmt::fmt simdutf::simdutf)
add_layer(types INTERFACE reprise_base)
add_layer(hub PUBLIC reprise_base PRIVATE httplib OpenSSL::Crypto nlohmann_json::nlohmann_json spdlog::spdlog)
add_layer(engine PUBLIC reprise_types PRIVATE llama mtmd stb webp webpdemux spdlog::spdlog)
add_layer(cache PUBLIC reprise_types)
add_layer(store PUBLIC reprise_types PRIVATE spdlog::spdlog xxhash)
add_layer(kv PUBLIC reprise_engine reprise_cache reprise_store PRIVATE spdlog::spdlog)
add_layer(speculation PUBLIC reprise_kv)
add_layer(scheduler PUBLIC reprise_speculation PRIVATE spdlog::spdlog)
add_layer(chat PUBLIC reprise_types nlohmann_json::nlohmann_json PRIVATE reprise_rust yyjson::yyjson)
add_layer(grammar PUBLIC reprise_engine reprise_chat PRIVATE reprise_rust fmt::fmt)
add_layer(prompt PUBLIC reprise_cache reprise_grammar PRIVATE spdlog::spdlog)
add_layer(explain PUBLIC reprise_scheduler reprise_chat PRIVATE spdlog::spdlog)
add_layer(generate PUBLIC reprise_prompt reprise_explain PRIVATE spdlog::spdlog)
add_layer(serving PUBLIC reprise_hub reprise_generate PRIVATE spdlog::spdlog)
add_layer(api PUBLIC reprise_serving PRIVATE httplib prometheus spdlog::spdlog)
add_layer(cli PUBLIC reprise_api PRIVATE argparse::argparse simpleini spdlog::spdlog)
# These only run at start and for downloads.
optimize_less(-O1 reprise_cli reprise_hub)
# These have no loops that -O3 would vectorize.
optimize_less(-O2 reprise_api reprise_serving reprise_generate reprise_explain reprise_prompt reprise_grammar reprise_chat)
# The simulation links this layer without the engine that the draft model needs.
set_property(SOURCE src/speculation/drafters/model_drafter.cpp PROPERTY SKIP_UNITY_BUILD_INCLUSION ON)
set_property(SOURCE src/engine/backends.cpp PROPERTY COMPILE_DEFINITIONS REPRISE_BACKEND_DIR="${REPRISE_BACKEND_DIR}")
target_compile_definitions(reprise_base PUBLIC REPRISE_VERSION="${PROJECT_VERSION}")

if(WIN32)
  target_link_libraries(reprise_base PUBLIC ws2_32)
endif()

add_executable(reprise src/main.cpp)
target_link_libraries(reprise PRIVATE reprise_cli spdlog::spdlog)

add_subdirectory(kernels)
include(cmake/Page.cmake)
include(cmake/Install.cmake)

if(GTest_FOUND)
  enable_testing()
  add_subdirectory(tests)
endif()
