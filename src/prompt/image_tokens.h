#pragma once

#include "chat/image_marks.h"
#include "prompt/rendered_prompt.h"

namespace reprise::prompt {

// Gives the marks of `images` in a draft their tokens. Call it last: the text cannot change after that.
// Throws InvalidInput.
void fix_image_tokens(RenderedPrompt& rendered, const chat::Images& images);

}  // namespace reprise::prompt
