# The optional plug-in for ggml: see docs/kernels.md. Nothing links with it.
if(APPLE OR NOT CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|AMD64)$" OR NOT ggml_internals)
  message(STATUS "No CPU kernels: they need Linux or Windows on x86-64, and the source of ggml ${GGML_VERSION_BASE} in REPRISE_GGML_SOURCE")
  return()
endif()

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(kernels MODULE ${sources})
target_include_directories(kernels SYSTEM PRIVATE "${ggml_internals}")
target_link_libraries(kernels PRIVATE ggml::ggml ggml::ggml-base)
target_compile_definitions(kernels PRIVATE REPRISE_GGML_VERSION="${GGML_VERSION}"
                                           REPRISE_GGML_COMMIT="${GGML_BUILD_COMMIT}")
# In a debugging build too: without it they are many times slower than ggml's own.
if(NOT REPRISE_SANITIZE)
  target_compile_options(kernels PRIVATE -O3)
endif()
set_target_properties(kernels PROPERTIES OUTPUT_NAME reprise-kernels LIBRARY_OUTPUT_DIRECTORY "${program_folder}"
                                         CXX_VISIBILITY_PRESET hidden UNITY_BUILD OFF) # The kernels were tuned as separate units.
list(FILTER sources EXCLUDE REGEX "/score.cpp$")
set_source_files_properties(${sources} PROPERTIES COMPILE_OPTIONS "-mavx2;-mfma;-mf16c")

# A program looks for it in its own folder.
function(offer_kernels program)
  add_dependencies(${program} kernels)
  get_target_property(folder ${program} BINARY_DIR)
  if(NOT CMAKE_RUNTIME_OUTPUT_DIRECTORY AND NOT folder STREQUAL PROJECT_BINARY_DIR)
    file(CREATE_LINK "${PROJECT_BINARY_DIR}/libreprise-kernels.so" "${folder}/libreprise-kernels.so" SYMBOLIC)
  endif()
endfunction()
offer_kernels(reprise)
