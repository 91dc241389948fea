#pragma once

#include "chat/image_marks.h"
#include "prompt/rendered_prompt.h"

namespace reprise::prompt {

// Assigns tokens to the marks of `images`. Call it last: the text cannot change afterwards. Throws InvalidInput.
void fix_image_tokens(RenderedPrompt& rendered, const chat::Images& images);

}  // namespace reprise::prompt
