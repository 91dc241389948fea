#include "api/delivery.h"

#include <chrono>
#include <stdexcept>

#include "base/stopwatch.h"

namespace reprise::api {
namespace {

// How soon a client that has left is noticed.
constexpr std::chrono::milliseconds kPatience{20};
// Clients and proxies drop a connection that stays silent during a long prompt.
constexpr double kHeartbeatSeconds = 10;

std::string as_event(const Json& chunk) { return "data: " + to_text(chunk) + "\n\n"; }

// Gathers replies from events.
class Progression {
public:
    explicit Progression(int replies) : replies_(replies), open_(replies) {}

    bool done() const { return open_ == 0; }
    const std::vector<Reply>& replies() const { return replies_; }

    void add_step(int reply, const models::Step& step) {
        replies_[reply].text += step.text;
        replies_[reply].steps.push_back(step);
    }

    void add_end(int reply, const models::End& end) {
        if (end.report.error) throw std::runtime_error(*end.report.error);
        replies_[reply].text += end.text;
        replies_[reply].end = end;
        --open_;
    }

private:
    std::vector<Reply> replies_;
    int open_;
};

std::vector<Json> chunks_for(const models::Event& event, Exchange& exchange, Progression& progression) {
    Dialect& dialect = *exchange.dialect;
    std::vector<Json> chunks;
    if (const auto* progress = std::get_if<scheduler::Progress>(&event.what)) {
        if (!exchange.options.progress) return chunks;
        chunks.emplace_back(dialect.progress(event.reply, *progress))["prompt_progress"] = describe_progress(*progress);
    } else if (const auto* step = std::get_if<models::Step>(&event.what)) {
        chunks = dialect.step(event.reply, *step);
        if (exchange.options.timings_per_token && !chunks.empty())
            chunks.back()["timings"] = describe_timings(step->so_far);
    } else {
        const auto& end = std::get<models::End>(event.what);
        progression.add_end(event.reply, end);
        chunks = dialect.end(event.reply, end, progression.done() ? progression.replies() : std::vector<Reply>());
    }
    return chunks;
}

}  // namespace

Json describe_error(int status, std::string_view message) {
    static const std::map<int, std::string_view> kTypes = {
        {404, "not_found_error"}, {500, "server_error"}, {503, "unavailable_error"}};
    const std::string_view type = kTypes.contains(status) ? kTypes.at(status) : "invalid_request_error";
    return {{"error", {{"code", status}, {"message", message}, {"type", type}}}};
}

std::optional<Json> collect(Exchange& exchange, const Connection& connection) {
    Progression progression(exchange.replies.size());
    while (!progression.done()) {
        const std::optional<models::Event> event = exchange.replies.next(kPatience);
        if (!connection.is_open()) return std::nullopt;
        if (!event) continue;
        if (const auto* step = std::get_if<models::Step>(&event->what)) progression.add_step(event->reply, *step);
        if (const auto* end = std::get_if<models::End>(&event->what)) progression.add_end(event->reply, *end);
    }
    return exchange.dialect->whole(progression.replies());
}

bool stream(Exchange& exchange, const Connection& connection) {
    Progression progression(exchange.replies.size());
    Stopwatch silence;
    try {
        while (!progression.done()) {
            std::string text;
            if (const std::optional<models::Event> event = exchange.replies.next(kPatience)) {
                for (const Json& chunk : chunks_for(*event, exchange, progression)) text += as_event(chunk);
            }
            if (text.empty() && silence.seconds() > kHeartbeatSeconds) text = ":\n\n";
            if (text.empty() ? !connection.is_open() : !connection.write(text)) return false;
            if (!text.empty()) silence = {};
        }
    } catch (const std::exception& error) {
        return connection.write(as_event(describe_error(500, error.what())));
    }
    return !exchange.dialect->closes_with_done() || connection.write("data: [DONE]\n\n");
}

}  // namespace reprise::api
