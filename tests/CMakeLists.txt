# `exactness` drives the real engine and needs no Rust, so that it also builds quickly under the sanitizers.
add_executable(exactness engine/drafts_test.cpp engine/exactness_test.cpp engine/faults.cpp)
target_link_libraries(exactness PRIVATE reprise_drafters llama spdlog::spdlog GTest::gtest_main ${REPRISE_DEBIAN_RUNTIME})
target_link_options(exactness PRIVATE
    LINKER:--wrap=llama_process,--wrap=llama_state_seq_get_data_ext,--wrap=llama_state_seq_set_data_ext)

file(GLOB unit_sources CONFIGURE_DEPENDS unit/*.cpp)
add_executable(unit ${unit_sources})
target_link_libraries(unit PRIVATE reprise_models httplib GTest::gtest_main ${REPRISE_DEBIAN_RUNTIME})
target_compile_definitions(unit PRIVATE REPRISE_SOURCE_DIR="${PROJECT_SOURCE_DIR}")

# The scheduler's own objects, with a fake in place of the engine that its library would bring along.
add_library(fakes STATIC simulation/fake_disk.cpp simulation/fake_engine.cpp simulation/simulation.cpp
    $<TARGET_OBJECTS:reprise_scheduler>)
target_link_libraries(fakes PUBLIC reprise_speculation reprise_store PRIVATE spdlog::spdlog)
add_executable(simulate simulation/simulate.cpp)
target_link_libraries(simulate PRIVATE fakes nlohmann_json::nlohmann_json ${REPRISE_DEBIAN_RUNTIME})
add_executable(simulated simulation/simulation_test.cpp)
target_link_libraries(simulated PRIVATE fakes GTest::gtest_main ${REPRISE_DEBIAN_RUNTIME})

include(GoogleTest)
gtest_discover_tests(exactness DISCOVERY_MODE PRE_TEST PROPERTIES LABELS engine)
gtest_discover_tests(unit DISCOVERY_MODE PRE_TEST)
gtest_discover_tests(simulated DISCOVERY_MODE PRE_TEST NO_PRETTY_VALUES)

add_custom_target(tests DEPENDS reprise exactness unit simulate simulated)
