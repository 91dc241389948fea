#pragma once

#include "chat/history_mender.h"

namespace reprise::chat {

// Rewrites a history by the rules that are on. `filler` is the text of the messages that it adds.
void apply_rules(const HistoryMender::Rules& rules, const std::string& filler, std::vector<Message>& messages);

}  // namespace reprise::chat
