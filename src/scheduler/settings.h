#pragma once

#include <vector>

#include "kv/settings.h"
#include "scheduler/stats.h"
#include "speculation/drafter.h"
#include "speculation/settings.h"

namespace reprise::scheduler {

// The drafters and the statistics are not owned, and must outlive the scheduler.
struct Settings {
    kv::Settings cache;
    speculation::Settings speculation;
    std::vector<speculation::Drafter*> drafters;  // Only the engine thread uses them.
    SharedStats* stats = nullptr;
};

}  // namespace reprise::scheduler
