#pragma once

#include "chat/image_marks.h"
#include "prompt/draft.h"

namespace reprise::models {

// Gives the marks of `images` in a draft their tokens. Call it last: the text cannot change after that.
// Throws InvalidInput.
void pin_images(prompt::Draft& draft, const chat::Images& images);

}  // namespace reprise::models
