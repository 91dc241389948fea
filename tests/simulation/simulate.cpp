// Reads a job from standard input, plays it, and prints its totals. Both are JSON; bench/simulation.py is the user.
#include <iostream>
#include <nlohmann/json.hpp>

#include "simulation.h"

namespace reprise::simulation {
namespace {

using Json = nlohmann::json;

// Larger than any vocabulary.
constexpr Token kVariantStep = 1000000;

Setup read_setup(const Json& job) {
    const std::map<std::string, Profile> profiles = {{"Qwen3.6-27B", kQwen}, {"Gemma 4 31B", kGemma}};
    const std::map<std::string, cache::Ranking> rankings = {{"worth", cache::by_worth}, {"lru", by_last_use}};
    std::vector<engine::ContextStage> stages;
    for (const int size : job.at("stages")) stages.push_back({.size = size});
    return {.profile = profiles.at(job.at("model")),
            .context = job.at("context"),
            .extra_spares = job.at("extra_spares"),
            .stages = stages,
            .ram = job.at("ram_bytes"),
            .drive = {.budget = job.at("disk_bytes")},
            .ranking = rankings.at(job.at("ranking")),
            .checks_invariants = false};
}

// Variants of a trace have no token in common. The recorded client never sends back what this model said.
Client read_client(const Json& job, const Json& client) {
    const Token shift = client.at("variant").get<Token>() * kVariantStep;
    Client turns;
    for (const Json& request : job.at("traces").at(client.at("trace").get<std::size_t>())) {
        Turn turn{.pause = client.at("pauses").at(turns.size()),
                  .prompt = {.tokens = request.at("tokens"),
                             .structure = {.message_starts = request.at("message_starts"),
                                           .next_turn = request.at("next_turn").get<int>()}},
                  .reply = Tokens(job.at("reply_tokens").get<std::size_t>(), shift + kVariantStep - 1 - count(turns))};
        require(count(turn.prompt.tokens) + count(turn.reply) < job.at("context"), "a turn exceeds the context");
        for (Token& token : turn.prompt.tokens) token += shift;
        turns.push_back(std::move(turn));
    }
    return turns;
}

Json run(const Json& job) {
    const Setup setup = read_setup(job);
    std::vector<Client> clients;
    for (const Json& client : job.at("clients")) clients.push_back(read_client(job, client));
    Simulation simulation(setup);
    const std::vector<Answer> answers = simulation.play(clients);

    const StateShape& shape = setup.profile.shape;
    int computed = 0;
    int floor = 0;
    double first_tokens = 0;
    double context = 0;
    std::size_t peak_ram = 0;
    // Every token once, and a checkpoint for each request.
    std::size_t state = shape.block.of(simulation.floor().distinct_tokens());
    for (const Answer& answer : answers) {
        computed += answer.report.computed;
        floor += answer.floor;
        context += answer.context;
        first_tokens += answer.token_times.front() - answer.sent;
        peak_ram = std::max(peak_ram, answer.report.cache_bytes);
        state += shape.checkpoint_bytes(answer.floor);
    }
    return {{"computed", computed},
            {"floor", floor},
            {"recomputing", (computed - floor) * setup.profile.token},
            {"saving", simulation.clock().felt(Activity::saving)},
            {"loading", simulation.clock().felt(Activity::loading)},
            {"waiting", simulation.clock().felt(Activity::waiting)},
            {"rebuilding", simulation.clock().felt(Activity::rebuilding)},
            {"context", context / count(answers)},
            {"first_token", first_tokens / count(answers)},
            {"state_bytes", state},
            {"written_bytes", simulation.disk().written},
            {"peak_ram_bytes", peak_ram},
            {"peak_disk_bytes", simulation.disk().peak}};
}

}  // namespace
}  // namespace reprise::simulation

int main() {
    try {
        std::cout << reprise::simulation::run(nlohmann::json::parse(std::cin)) << '\n';
        return 0;
    } catch (const std::exception& error) {
        std::cerr << "simulate: " << error.what() << '\n';
        return 1;
    }
}
