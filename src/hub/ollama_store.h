// Reads Ollama's folders of models:
//   manifests/HOST/NAMESPACE/MODEL/TAG    JSON, which lists a model's layers by their digests
//   blobs/sha256-HEX                      one layer, such as the GGUF file of the weights
#pragma once

#include "hub/local_models.h"

namespace reprise::hub {

// Each gets the name that `ollama list` shows. Models in the cloud or in other formats than GGUF are skipped.
void add_ollama_models(LocalModels& found);

}  // namespace reprise::hub
