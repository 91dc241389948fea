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

add_layer(base PUBLIC Threads::Threads)
add_layer(engine PRIVATE llama spdlog::spdlog PUBLIC reprise_base)
add_layer(cache PUBLIC reprise_base)
add_layer(store PUBLIC reprise_base)
add_layer(scheduler PUBLIC reprise_engine reprise_cache reprise_store PRIVATE spdlog::spdlog)
add_layer(prompt PUBLIC reprise_engine reprise_cache PRIVATE fmt::fmt)
add_layer(chat PUBLIC reprise_base nlohmann_json::nlohmann_json PRIVATE reprise_rust)
add_layer(models PUBLIC reprise_scheduler reprise_prompt reprise_chat PRIVATE spdlog::spdlog)
add_layer(api PUBLIC reprise_models PRIVATE httplib spdlog::spdlog)
add_layer(config PUBLIC reprise_models PRIVATE argparse::argparse fmt::fmt)
target_compile_definitions(reprise_engine PRIVATE REPRISE_BACKEND_DIR="${REPRISE_BACKEND_DIR}")
target_compile_definitions(reprise_base PUBLIC REPRISE_VERSION="${PROJECT_VERSION}")

add_executable(reprise src/main.cpp)
target_link_libraries(reprise PRIVATE reprise_api reprise_config spdlog::spdlog)

if(GTest_FOUND)
  enable_testing()
  add_subdirectory(tests)
endif()
