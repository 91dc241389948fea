cmake_minimum_required(VERSION 3.25)
project(reprise VERSION 0.1.0 LANGUAGES C CXX)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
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

include(cmake/Dependencies.cmake)

# One library for each folder of src/. The arguments after its name are all that it may use.
function(add_layer name)
  file(GLOB sources CONFIGURE_DEPENDS src/${name}/*.cpp)
  add_library(reprise_${name} STATIC ${sources})
  target_include_directories(reprise_${name} PUBLIC src)
  target_link_libraries(reprise_${name} ${ARGN})
endfunction()

add_layer(base PUBLIC Threads::Threads PRIVATE BLAKE3::blake3 fmt::fmt simdutf::simdutf)
add_layer(engine PRIVATE llama mtmd stb webpdecoder spdlog::spdlog PUBLIC reprise_base)
add_layer(cache PUBLIC reprise_base)
add_layer(store PUBLIC reprise_base PRIVATE spdlog::spdlog xxhash)
add_layer(speculation PUBLIC reprise_cache)
add_layer(scheduler PUBLIC reprise_engine reprise_cache reprise_store reprise_speculation PRIVATE spdlog::spdlog)
add_layer(drafters PUBLIC reprise_scheduler PRIVATE spdlog::spdlog)
add_layer(prompt PUBLIC reprise_engine reprise_cache PRIVATE fmt::fmt)
add_layer(chat PUBLIC reprise_base nlohmann_json::nlohmann_json PRIVATE reprise_rust yyjson::yyjson)
add_layer(grammar PUBLIC reprise_engine reprise_chat PRIVATE reprise_rust fmt::fmt)
add_layer(hub PUBLIC reprise_base PRIVATE httplib OpenSSL::Crypto nlohmann_json::nlohmann_json spdlog::spdlog)
add_layer(models PUBLIC reprise_hub reprise_drafters reprise_prompt reprise_chat reprise_grammar PRIVATE spdlog::spdlog)
add_layer(api PUBLIC reprise_models PRIVATE httplib prometheus spdlog::spdlog)
add_layer(config PUBLIC reprise_api PRIVATE argparse::argparse simpleini spdlog::spdlog)
target_compile_definitions(reprise_engine PRIVATE REPRISE_BACKEND_DIR="${REPRISE_BACKEND_DIR}")
target_compile_definitions(reprise_base PUBLIC REPRISE_VERSION="${PROJECT_VERSION}")

if(WIN32)
  target_link_libraries(reprise_base PUBLIC ws2_32)
endif()

add_executable(reprise src/main.cpp)
target_link_libraries(reprise PRIVATE reprise_api reprise_config spdlog::spdlog)

include(cmake/Install.cmake)

if(GTest_FOUND)
  enable_testing()
  add_subdirectory(tests)
endif()
