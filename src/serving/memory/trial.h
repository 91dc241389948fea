// Loads a model as a server would, and times it.
#pragma once

#include "engine/context.h"
#include "serving/memory/tuner.h"
#include "serving/settings.h"

namespace reprise::serving {

// Times prompts and replies in an empty context, and leaves it empty. The text is repeated where it is too short.
class SpeedTest {
public:
    SpeedTest(engine::Context& context, const engine::Model& model);

    // Returns the longest prompt of up to `longest` tokens that is prefilled in about that time.
    int affordable_prompt(int longest, double seconds);
    // The decodes follow the prompt, and take no drafts.
    Speeds speeds(int prompt);
    double prefill_seconds(int tokens);

private:
    double time_tokens(int size);

    engine::Context& context_;
    Tokens text_;
};

// The next two take settings that are ready to load. With a `prompt` of zero, this one chooses its length.
Speeds time_load(const Settings& settings, int& prompt);
// Returns from how many tokens on it is faster to upload the weights that lie in RAM, or zero for ggml's own number.
int find_offload_batch(const Settings& settings);

}  // namespace reprise::serving
