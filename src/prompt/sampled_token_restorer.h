// Gives recalled replies the tokens that they were generated with, where the template has printed them.
#pragma once

#include "base/markers.h"
#include "chat/recall.h"
#include "chat/reply_parser.h"
#include "engine/vocabulary.h"
#include "prompt/rendered_prompt.h"

namespace reprise::prompt {

class SampledTokenRestorer {
public:
    // The arguments are not owned, and must outlive this. `tools` is as in Conversation.
    SampledTokenRestorer(const engine::Vocabulary& vocabulary, const chat::ReplyFormat& format, const Markers& markers,
                         const std::string& tools)
        : vocabulary_(vocabulary), format_(format), markers_(markers), tool_list_(tools) {}

    // A reply is restored only if the text before it equals its original prompt. Otherwise its KV is unusable.
    void restore(RenderedPrompt& rendered, const chat::Recall::Memories& replies);

private:
    std::optional<std::size_t> printed_size(std::string_view text, const chat::Recall::Memory& memory,
                                            const std::string& said, const std::string& end);
    bool means(chat::Message reply, std::string_view prompt, std::string_view printed);
    void fix(RenderedPrompt& rendered, std::size_t start, TokenSpan tokens) const;

    const engine::Vocabulary& vocabulary_;
    const chat::ReplyFormat& format_;
    const Markers& markers_;
    const std::string& tool_list_;
    std::shared_ptr<const chat::Tools> tools_;  // Read when a reply first has to be parsed.
};

}  // namespace reprise::prompt
