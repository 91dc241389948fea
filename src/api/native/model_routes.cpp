// What /v1/models and /props tell of a loaded model.
#include <ctime>

#include "api/images.h"
#include "api/reply_settings.h"
#include "api/routes.h"
#include "base/text.h"

namespace reprise::api {
namespace {

// A request's form never matters: it is changed into one that the template takes.
Json describe_abilities(std::string_view source) {
    const auto reads = [&](std::string_view variable) { return contains(source, variable); };
    return {{"supports_string_content", true},
            {"supports_typed_content", true},
            {"supports_object_arguments", true},
            {"supports_system_role", true},
            {"supports_tools", reads("tools")},
            {"supports_tool_calls", reads("tool_calls")},
            {"supports_parallel_tool_calls", reads("tool_calls")},
            {"supports_preserve_reasoning", reads("preserve_") || reads("clear_thinking") || reads("drop_thinking") ||
                                                reads("truncate_history_thinking")},
            {"supports_reasoning_effort", reads("reasoning_effort")}};
}

Json describe_memory(const serving::MemoryLayout& layout) {
    Json devices = Json::object();
    for (const auto& [name, use] : layout.memories)
        devices[name] = {{"weights", use.weights}, {"state", use.state}, {"compute", use.compute}};
    Json stages = Json::array();
    for (const auto& [size, bytes] : layout.stages) stages.push_back({{"n_ctx", size}, {"expert_cache", bytes}});
    return {{"layers", layout.layers},
            {"gpu_layers", layout.gpu_layers},
            {"cpu_expert_layers", layout.cpu_expert_layers},
            {"cpu_dense_layers", layout.cpu_dense_layers},
            {"micro_batch", layout.micro_batch},
            {"mtp_head", layout.has_head},
            {"rollback", layout.rollback},
            {"device_checkpoints", layout.device_checkpoints},
            {"expert_cache", layout.expert_cache_bytes},
            {"stages", std::move(stages)},
            {"ram_cache", layout.ram_cache_bytes},
            {"devices", std::move(devices)}};
}

}  // namespace

Json list_models(const serving::ServedModel& model) {
    const engine::ModelFacts facts = model.facts();
    const bool sees = model.projector() != nullptr;
    const Json for_ollama_clients = {
        {"name", model.name()},
        {"model", model.name()},
        {"type", "model"},
        {"capabilities", sees ? Json::array({"completion", "multimodal"}) : Json::array({"completion"})},
        {"modified_at", ""},
        {"size", ""},
        {"digest", ""},
        {"description", ""},
        {"tags", Json::array({""})},
        {"parameters", ""},
        {"details",
         {{"parent_model", ""},
          {"format", "gguf"},
          {"family", ""},
          {"families", Json::array({""})},
          {"parameter_size", ""},
          {"quantization_level", ""}}}};
    const Json entry = {{"id", model.name()},
                        {"aliases", model.settings().aliases},
                        {"object", "model"},
                        {"architecture",
                         {{"input_modalities", sees ? Json::array({"text", "image"}) : Json::array({"text"})},
                          {"output_modalities", {"text"}}}},
                        {"created", std::time(nullptr)},
                        {"owned_by", "llamacpp"},  // Clients know the dialect by it.
                        {"meta",
                         {{"vocab_type", model.vocabulary().type()},
                          {"n_vocab", model.vocabulary().size()},
                          {"n_ctx", model.context_size()},
                          {"n_ctx_train", facts.trained_context},
                          {"n_embd", facts.width},
                          {"n_params", facts.parameters},
                          {"size", facts.bytes},
                          {"ftype", facts.weight_type}}}};
    return {{"models", Json::array({for_ollama_clients})}, {"object", "list"}, {"data", Json::array({entry})}};
}

Json properties(const serving::ServedModel& model) {
    Json json = {{"default_generation_settings",
                  {{"params", describe_settings(model.defaults(), false)}, {"n_ctx", model.context_size()}}},
                 {"total_slots", model.settings().context.sequences},
                 {"model_alias", model.name()},
                 {"model_ftype", model.facts().weight_type},
                 {"model_path", model.settings().model.path.string()},
                 {"modalities", {{"vision", model.projector() != nullptr}, {"video", false}, {"audio", false}}},
                 {"media_marker", kMediaMarker},
                 {"endpoint_slots", model.settings().tasks.has_slots},
                 {"endpoint_props", false},
                 {"endpoint_metrics", model.settings().tasks.has_metrics},
                 {"chat_template", model.chat_template().source()},
                 {"chat_template_caps", describe_abilities(model.tool_template().source())},
                 {"ui_settings", Json::object()},
                 {"cors_proxy_enabled", false},
                 {"bos_token", model.vocabulary().start_text()},
                 {"eos_token", model.vocabulary().end_text()},
                 {"build_info", kBuildName},
                 {"is_sleeping", false}};
    if (&model.tool_template() != &model.chat_template())
        json["chat_template_tool_use"] = model.tool_template().source();
    if (const serving::MemoryLayout* layout = model.layout()) json["memory"] = describe_memory(*layout);
    return json;
}

}  // namespace reprise::api
