#pragma once

#include "chat/reply_format.h"
#include "grammar/demands.h"
#include "grammar/guidance.h"

namespace reprise::grammar {

// Turns a client's demands into a constraint on all of a reply that follows its reasoning. Thread-safe.
class Compiler {
public:
    // The format is not owned, and must outlive this.
    Compiler(const engine::Vocabulary& vocabulary, const chat::ReplyFormat& format)
        : format_(format), guidance_(vocabulary, format.call_markup()) {}

    // These throw InvalidInput. `tools` is as in Conversation.
    // Null if the reply is free. `begun` is the content that the client has written.
    std::unique_ptr<engine::Constraint> compile(const Demands& demands, const std::string& tools,
                                                const std::optional<std::string>& begun) const;
    // Compiles the lazy constraint that starts where an unconstrained reply opens a tool call. Null if there is none.
    std::unique_ptr<engine::Constraint> compile_calls(Demands demands, const std::string& tools) const;
    // The tokens of single printable characters of ASCII, and of a line break.
    TokenSpan letters() const;

private:
    std::unique_ptr<engine::Constraint> compile_whole(const Demands& demands, const std::string& tools,
                                                      const std::string& lead) const;

    const chat::ReplyFormat& format_;
    Guidance guidance_;
    mutable std::once_flag has_letters_;
    mutable Tokens letters_;
};

}  // namespace reprise::grammar
