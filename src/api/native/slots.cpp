
#include "api/errors.h"
#include "api/routes.h"
#include "base/numbers.h"
#include "base/stopwatch.h"

namespace reprise::api {
namespace {

int read_slot(const Call& call) {
    const int slot = as_number<int>(call.parameter("id")).value_or(-1);
    if (slot < 0) throw InvalidInput("the slot must be a number from 0 on");
    return slot;
}

// Accepts only names that mean one plain file on every operating system.
std::filesystem::path read_file_name(const Field& field, const std::filesystem::path& folder) {
    constexpr std::size_t kLongest = 200;
    const std::string& name = field.text();
    const auto is_odd = [](unsigned char c) {
        return c < ' ' || std::string_view(R"(/\:*?"<>|)").find(static_cast<char>(c)) != std::string_view::npos;
    };
    if (name.empty() || name.size() > kLongest || name.ends_with('.') || name.ends_with(' ') ||
        std::ranges::any_of(name, is_odd)) {
        field.reject("must be a plain file name of at most 200 bytes");
    }
    return folder / std::u8string(name.begin(), name.end());
}

Json save(const Call& call, int slot, const std::filesystem::path& folder) {
    const Field name = call.body.at("filename");
    const std::filesystem::path file = read_file_name(name, folder);
    if (call.is_guest) std::filesystem::create_directory(folder);
    const Stopwatch watch;
    const kv::SlotContents saved =
        call.model.runner().save(file, call.scope, call.model.slots().get(slot, call.scope).tokens);
    return {{"id_slot", slot},
            {"filename", name.text()},
            {"n_saved", saved.tokens.size()},
            {"n_written", saved.bytes},
            {"timings", {{"save_ms", 1e3 * watch.seconds()}}}};
}

Json restore(const Call& call, int slot, const std::filesystem::path& folder) {
    const Field name = call.body.at("filename");
    const Stopwatch watch;
    kv::SlotContents loaded;
    name.naming([&, file = read_file_name(name, folder)] { loaded = call.model.runner().load(file, call.scope); });
    call.model.slots().set(slot, call.scope, loaded.tokens);
    return {{"id_slot", slot},
            {"filename", name.text()},
            {"n_restored", loaded.tokens.size()},
            {"n_read", loaded.bytes},
            {"timings", {{"restore_ms", 1e3 * watch.seconds()}}}};
}

Json erase(const Call& call, int slot) {
    const Tokens tokens = call.model.slots().get(slot, call.scope).tokens;
    const int erased = call.model.runner().erase({call.scope, tokens});
    call.model.slots().set(slot, call.scope, {});
    return {{"id_slot", slot}, {"n_erased", erased}};
}

}  // namespace

Json list_slots(const Call& call) {
    if (!call.model.settings().tasks.has_slots) throw NotSupported("/slots is off; start without --no-slots");
    Json all = Json::array();
    for (int id = 0; id < call.model.slots().size(); ++id) {
        const generate::Slots::Slot slot = call.model.slots().get(id, call.scope);
        Json& json = all.emplace_back(Json{{"id", id},
                                           {"n_ctx", call.model.context_size()},
                                           {"speculative", call.model.drafts()},
                                           {"is_processing", slot.requests > 0}});
        if (slot.tokens.empty()) continue;
        json["id_task"] = slot.turn;
        json["n_prompt_tokens"] = slot.tokens.size();
        json["n_prompt_tokens_processed"] = slot.last.computed;
        json["n_prompt_tokens_cache"] = slot.last.reused;
        json["next_token"] = Json::array({{{"has_next_token", slot.requests > 0}, {"n_decoded", slot.last.generated}}});
    }
    return all;
}

Json act_on_slot(const Call& call) {
    std::filesystem::path folder = call.model.settings().tasks.slot_folder;
    if (folder.empty()) throw NotSupported("actions on slots are off; start with --slot-save-path");
    // In one folder, a guest could find and overwrite the files of others.
    if (call.is_guest) folder /= "guest-" + short_name(call.scope);
    const int slot = read_slot(call);
    const std::string action = call.parameter("action");
    if (action == "save") return save(call, slot, folder);
    if (action == "restore") return restore(call, slot, folder);
    if (action != "erase") throw InvalidInput("'action' must be save, restore or erase");
    return erase(call, slot);
}

}  // namespace reprise::api
