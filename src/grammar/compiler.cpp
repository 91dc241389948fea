#include "grammar/compiler.h"

#include <fmt/format.h>

#include <set>

#include "base/errors.h"
#include "grammar/calls.h"

namespace reprise::grammar {
namespace {

std::vector<Json> callable(const Demands& demands, const std::string& tools) {
    std::vector<Json> functions;
    std::set<std::string> missing(demands.chosen_tools.begin(), demands.chosen_tools.end());
    for (const Json& tool : tools.empty() || demands.tool_choice == ToolChoice::none ? Json() : parse_json(tools)) {
        const Json& function = tool.at("function");
        if (missing.erase(function.at("name")) > 0 || demands.chosen_tools.empty()) functions.push_back(function);
    }
    if (!missing.empty()) {
        throw InvalidInput(fmt::format("'tool_choice' names '{}', which is not among the 'tools' that can run here",
                                       *missing.begin()));
    }
    return functions;
}

}  // namespace

std::unique_ptr<engine::Constraint> Compiler::compile(const Demands& demands, const std::string& tools,
                                                      const std::optional<std::string>& begun) const {
    auto constraint = compile_whole(demands, tools, begun ? "" : format_.answer_open);
    if (!constraint || !begun || demands.tool_choice == ToolChoice::required) return constraint;
    if (!constraint->try_accept(guidance_.vocabulary().tokenize_rest(*begun))) {
        throw InvalidInput("the last message, which begins the reply, does not fit the requested format");
    }
    return constraint;
}

std::unique_ptr<engine::Constraint> Compiler::compile_calls(Demands demands, const std::string& tools) const {
    const bool applies = demands.strict_calls && demands.tool_choice == ToolChoice::automatic && format_.calls;
    if (!applies || callable(demands, tools).empty()) return nullptr;
    demands.tool_choice = ToolChoice::required;
    return compile_whole(demands, tools, "");
}

std::unique_ptr<engine::Constraint> Compiler::compile_whole(const Demands& demands, const std::string& tools,
                                                            const std::string& lead) const {
    const bool must_call = demands.tool_choice == ToolChoice::required;
    if (!demands.gbnf.empty()) {
        if (must_call || !demands.schema.empty()) {
            throw InvalidInput("'grammar' cannot go together with a JSON format or a forced 'tool_choice'");
        }
        if (demands.strict_calls && !callable(demands, tools).empty())
            throw InvalidInput("'grammar' cannot go together with 'strict' tools or 'allowed_tools'");
        return gbnf_constraint(guidance_.vocabulary(), demands.gbnf, guidance_.vocabulary().tokenize(lead, {}));
    }
    if (!must_call && demands.schema.empty()) return nullptr;
    const std::vector<Json> functions = callable(demands, tools);
    if (must_call && functions.empty()) throw InvalidInput("'tool_choice' asks for a call, but there are no 'tools'");
    if (must_call && !format_.calls) {
        throw InvalidInput(
            "'tool_choice' asks for a call, but the chat template has no form of calls that can be read");
    }
    try {
        Lark lark(guidance_);
        std::vector<std::string> choices;
        if (!must_call) {
            const Json schema = parse_json(demands.schema);
            choices.push_back(lark.markup(lead) + lark.json(schema, schema));
        }
        if (format_.calls && !functions.empty()) {
            choices.push_back(describe_calls(lark, *format_.calls, functions, demands.parallel_calls));
        }
        lark.define("start", Lark::one_of(choices));
        return guidance_.compile(lark.text());
    } catch (const InvalidInput& error) {
        throw InvalidInput(fmt::format("{} cannot be enforced: {}",
                                       must_call ? "the schema of a chosen tool" : "the JSON schema", error.what()));
    }
}

TokenSpan Compiler::letters() const {
    std::call_once(has_letters_, [this] {
        const engine::Vocabulary& vocabulary = guidance_.vocabulary();
        const auto add = [&](char letter) {
            const Tokens tokens = vocabulary.tokenize_rest({&letter, 1});
            if (tokens.size() == 1 && vocabulary.piece(tokens.front()) == std::string{letter})
                letters_.push_back(tokens.front());
        };
        add('\n');
        for (char letter = ' '; letter <= '~'; ++letter) add(letter);
    });
    return letters_;
}

}  // namespace reprise::grammar
