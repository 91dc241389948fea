// Turns the text after a match into the form in which the reply is being written.
#pragma once

#include <string>
#include <vector>

#include "speculation/copying/corpus.h"

namespace reprise::speculation {

// A place in a corpus before which it has the same keys as the reply's end.
struct Source {
    const Corpus* corpus = nullptr;
    int place = 0;
    int match = 0;  // This many keys are the same.
};

// Returns what may follow the reply, from so many keys of the source, the likeliest first. There are several only
// where a line of a patch could have any marker. The form is told from how the two sides spell their match.
std::vector<std::string> respell(const Corpus& reply, const Source& source, int keys);

}  // namespace reprise::speculation
