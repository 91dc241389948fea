// Recall makes a prompt longer than its client has counted. These rules limit that, and decide when to undo it.
#pragma once

#include "chat/recall.h"
#include "prompt/chat_prompts.h"

namespace reprise::prompt {

// Decides how much of a turn's reply will be restored. `bare` is the same turn without recall.
chat::Extent affordable_extent(const Turn& turn, const Turn& bare, const FinishedReply& outcome, const ChatStyle& style,
                               const engine::Vocabulary& vocabulary, int context);

// Whether the end of the context is so near that the history should be prepared without recall.
bool should_let_go(const Turn& turn, const Turn& bare, int max_reply_tokens, int context);

}  // namespace reprise::prompt
