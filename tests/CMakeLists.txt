# `exactness` drives the real engine. It injects faults through the GNU linker, so macOS cannot build it.
add_executable(exactness engine/drafts_test.cpp engine/exactness_test.cpp engine/faults.cpp
    engine/first_token_test.cpp engine/quantized_test.cpp engine/traps_test.cpp)
target_link_libraries(exactness PRIVATE reprise_scheduler llama spdlog googletest ${REPRISE_DEBIAN_RUNTIME})
target_link_options(exactness PRIVATE
    LINKER:--wrap=llama_process,--wrap=llama_state_seq_get_data_ext,--wrap=llama_state_seq_set_data_ext
    LINKER:--wrap=llama_memory_seq_cp)

file(GLOB unit_sources CONFIGURE_DEPENDS unit/*.cpp)
add_executable(unit ${unit_sources})
target_link_libraries(unit PRIVATE reprise_serving fmt httplib googletest ${REPRISE_DEBIAN_RUNTIME})

# The scheduler's and the KV manager's libraries as plain files, with a fake in place of the engine that their targets
# would bring along.
add_library(fakes STATIC simulation/fake_disk.cpp simulation/fake_engine.cpp simulation/simulation.cpp)
target_link_libraries(fakes PUBLIC $<TARGET_FILE:reprise_scheduler> $<TARGET_FILE:reprise_speculation>
    $<TARGET_FILE:reprise_kv> reprise_cache reprise_store PRIVATE spdlog)
add_dependencies(fakes reprise_scheduler reprise_speculation reprise_kv)
add_executable(simulate simulation/simulate.cpp)
target_link_libraries(simulate PRIVATE fakes json ${REPRISE_DEBIAN_RUNTIME})
add_executable(simulated simulation/admission_test.cpp simulation/simulation_test.cpp)
target_link_libraries(simulated PRIVATE fakes googletest ${REPRISE_DEBIAN_RUNTIME})

# This is for bench/edits.py.
add_executable(replay_replies speculation/replay_replies.cpp)
target_link_libraries(replay_replies PRIVATE reprise_speculation json spdlog ${REPRISE_DEBIAN_RUNTIME})

optimize_less(-O1 unit simulate simulated replay_replies)
optimize_less(-O2 exactness fakes)

include(GoogleTest)
gtest_discover_tests(exactness DISCOVERY_MODE PRE_TEST PROPERTIES LABELS engine)
gtest_discover_tests(unit DISCOVERY_MODE PRE_TEST WORKING_DIRECTORY "${PROJECT_SOURCE_DIR}")
gtest_discover_tests(simulated DISCOVERY_MODE PRE_TEST NO_PRETTY_VALUES)

add_custom_target(tests DEPENDS reprise exactness unit simulate simulated replay_replies)
# These build on every system, and need no model.
add_custom_target(portable_tests DEPENDS reprise unit)
# These are what scripts/sanitize builds.
add_custom_target(engine_tests DEPENDS exactness)
add_custom_target(threaded_programs DEPENDS reprise exactness)

if(TARGET kernels)
  offer_kernels(exactness)
  target_compile_definitions(exactness PRIVATE REPRISE_HAS_KERNELS)
  gtest_discover_tests(exactness DISCOVERY_MODE PRE_TEST TEST_SUFFIX " without kernels"
                       PROPERTIES ENVIRONMENT REPRISE_KERNELS=0)

  file(GLOB kernel_tests CONFIGURE_DEPENDS kernels/*_test.cpp)
  add_executable(kernel_tests ${kernel_tests})
  target_link_libraries(kernel_tests PRIVATE reprise_engine llama googletest ${REPRISE_DEBIAN_RUNTIME})
  offer_kernels(kernel_tests)
  # The instruction sets that this processor may lack are emulated. Once is enough, since they take long to compile.
  if(NOT REPRISE_SANITIZE AND NOT WIN32)
    add_locked_library(simde HEADERS usr/include)
    set(emulation -O1 -Wno-psabi -include "${CMAKE_CURRENT_SOURCE_DIR}/kernels/emulation.h")
    add_instruction_set(emulated_avx_vnni AVX-VNNI 8 1 ${emulation})
    add_instruction_set(emulated_avx512 AVX-512 16 1 ${emulation})
    foreach(set emulated_avx_vnni emulated_avx512)
      target_link_libraries(${set} PRIVATE simde)
      set_target_properties(${set} PROPERTIES EXPORT_COMPILE_COMMANDS OFF UNITY_BUILD ON)
      target_link_libraries(kernel_tests PRIVATE ${set})
    endforeach()
    target_sources(kernel_tests PRIVATE ../kernels/grids.cpp)
    set_property(SOURCE ../kernels/grids.cpp PROPERTY SKIP_UNITY_BUILD_INCLUSION ON)
    target_include_directories(kernel_tests SYSTEM PRIVATE "${ggml_internals}")
    target_compile_definitions(kernel_tests PRIVATE REPRISE_EMULATES)
  endif()
  gtest_discover_tests(kernel_tests DISCOVERY_MODE PRE_TEST PROPERTIES LABELS kernels)

  add_executable(kernel_speed kernels/speed.cpp)
  target_link_libraries(kernel_speed PRIVATE reprise_engine llama fmt ${REPRISE_DEBIAN_RUNTIME})
  target_compile_options(kernel_speed PRIVATE -mavx2 -mfma)
  offer_kernels(kernel_speed)
  add_dependencies(tests kernel_tests kernel_speed)
  add_dependencies(engine_tests kernel_tests)
  add_dependencies(portable_tests kernel_tests)
endif()
