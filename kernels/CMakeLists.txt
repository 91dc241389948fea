# The optional plug-in for ggml: see docs/kernels.md. Nothing links with it.
if(APPLE OR NOT CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|AMD64)$" OR NOT ggml_internals)
  message(STATUS "No CPU kernels: they need Linux or Windows on x86-64, and the source of ggml ${GGML_VERSION_BASE} in REPRISE_GGML_SOURCE")
  return()
endif()

# Compiles arithmetic/ for one instruction set, into a namespace of the target's name. The rest are compiler flags.
function(add_instruction_set target name lanes has_vnni)
  file(GLOB sources CONFIGURE_DEPENDS "${PROJECT_SOURCE_DIR}/kernels/arithmetic/*.cpp")
  add_library(${target} OBJECT ${sources})
  target_link_libraries(${target} PRIVATE ggml::ggml-base)
  target_compile_definitions(${target} PRIVATE REPRISE_SET=${target} REPRISE_SET_NAME="${name}" REPRISE_LANES=${lanes}
                                               REPRISE_VNNI=${has_vnni})
  target_compile_options(${target} PRIVATE -mavx2 -mfma -mf16c -ffp-contract=off ${ARGN})
  set_target_properties(${target} PROPERTIES POSITION_INDEPENDENT_CODE ON CXX_VISIBILITY_PRESET hidden UNITY_BUILD OFF)
endfunction()

# In a debugging build too: without it they are many times slower than ggml's own.
if(NOT REPRISE_SANITIZE)
  add_compile_options(-O3)
  # Here -O3 doubles the long loops, and gains nothing.
  set_property(SOURCE arithmetic/multiply.cpp PROPERTY COMPILE_OPTIONS -O2)
endif()
add_instruction_set(avx2 AVX2 8 0)
add_instruction_set(avx_vnni AVX-VNNI 8 1 -mavxvnni)
add_instruction_set(avx512 AVX-512 16 1 -mavx512f -mavx512bw -mavx512dq -mavx512vl -mavx512vnni)

# Of several copies of a standard library's inline function, the linker keeps the first. So the least set comes first.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(kernels MODULE ${sources})
target_link_libraries(kernels PRIVATE $<TARGET_OBJECTS:avx2> $<TARGET_OBJECTS:avx_vnni> $<TARGET_OBJECTS:avx512>)
add_dependencies(kernels avx2 avx_vnni avx512)
target_include_directories(kernels SYSTEM PRIVATE "${ggml_internals}")
target_link_libraries(kernels PRIVATE ggml::ggml ggml::ggml-base)
target_compile_definitions(kernels PRIVATE REPRISE_GGML_VERSION="${GGML_VERSION}"
                                           REPRISE_GGML_COMMIT="${GGML_BUILD_COMMIT}")
set_target_properties(kernels PROPERTIES OUTPUT_NAME reprise-kernels LIBRARY_OUTPUT_DIRECTORY "${program_folder}"
                                         CXX_VISIBILITY_PRESET hidden UNITY_BUILD OFF)

# A program looks for it in its own folder.
function(offer_kernels program)
  add_dependencies(${program} kernels)
  get_target_property(folder ${program} BINARY_DIR)
  if(NOT CMAKE_RUNTIME_OUTPUT_DIRECTORY AND NOT folder STREQUAL PROJECT_BINARY_DIR)
    file(CREATE_LINK "${PROJECT_BINARY_DIR}/libreprise-kernels.so" "${folder}/libreprise-kernels.so" SYMBOLIC)
  endif()
endfunction()
offer_kernels(reprise)
