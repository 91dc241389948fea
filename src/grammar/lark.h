#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "chat/json.h"
#include "grammar/guidance.h"

namespace reprise::grammar {

// Writes a grammar for llguidance. Its methods return expressions, which rules are made of.
class Lark {
public:
    explicit Lark(const Guidance& guidance) : guidance_(guidance) {}

    // A template's text, with its special tokens, up to the first that ends a reply.
    std::string markup(std::string_view text) const;
    // Any text, up to and including that markup.
    std::string until(std::string_view end);
    // JSON that `schema` allows. Its references lead into `root`.
    std::string json(const Json& schema, const Json& root);

    static std::string one_of(const std::vector<std::string>& choices);

    std::string new_name() { return "r" + std::to_string(++names_); }
    // Returns the name.
    std::string define(const std::string& name, const std::string& expression);
    std::string rule(const std::string& expression) { return define(new_name(), expression); }
    const std::string& text() const { return text_; }

private:
    std::vector<std::string> parts_of(std::string_view text) const;

    const Guidance& guidance_;
    std::string text_;
    int names_ = 0;
};

}  // namespace reprise::grammar
