#pragma once

#include "chat/reply_format.h"
#include "grammar/demands.h"
#include "grammar/guidance.h"

namespace reprise::grammar {

// Turns a client's demands into a constraint on all of a reply that follows its reasoning. Threads may share it.
class Compiler {
public:
    // The format must outlive it.
    Compiler(const engine::Vocabulary& vocabulary, const chat::ReplyFormat& format)
        : format_(format), guidance_(vocabulary, format.call_markup()) {}

    // Null if the reply is free. `tools` is as in Conversation. Throws InvalidInput.
    std::unique_ptr<engine::Constraint> compile(const Demands& demands, const std::string& tools,
                                                bool begins_message) const;

private:
    const chat::ReplyFormat& format_;
    Guidance guidance_;
};

}  // namespace reprise::grammar
