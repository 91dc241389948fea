"""Download SmolVLM-256M-Instruct, a real model that sees, and write it and its projector as F16 GGUFs.

Needs numpy, gguf and huggingface_hub.
"""

import argparse
from pathlib import Path

import gguf

from tools.models.checkpoint import (
    add_llama_settings,
    add_llama_weights,
    add_tokenizer,
    add_weight,
    download,
    read_json,
    read_weights,
)
from tools.models.gguf_file import gguf_file

REPO = "HuggingFaceTB/SmolVLM-256M-Instruct"
PROJECTOR_PREFIXES = ("model.vision_model.", "model.connector.")


def write_model(folder: Path, out: Path) -> None:
    config = read_json(folder / "config.json")["text_config"]
    weights = (
        (name.replace("text_model.", ""), weight)
        for name, weight in read_weights(folder)
        if not name.startswith(PROJECTOR_PREFIXES)
    )
    with gguf_file(out, "llama") as writer:
        writer.add_name(REPO)
        add_llama_settings(writer, config)
        add_tokenizer(writer, folder, template_file="chat_template.json")
        add_llama_weights(writer, config, weights)


def write_projector(folder: Path, out: Path) -> None:
    config = read_json(folder / "config.json")
    vision = config["vision_config"]
    preprocessor = read_json(folder / "preprocessor_config.json")
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.MMPROJ, vision["num_hidden_layers"])
    with gguf_file(out, "clip") as writer:
        writer.add_name(REPO)
        writer.add_clip_has_vision_encoder(True)
        writer.add_clip_projector_type(gguf.VisionProjectorType.IDEFICS3)
        writer.add_vision_projection_dim(config["text_config"]["hidden_size"])
        writer.add_vision_projector_scale_factor(config["scale_factor"])
        writer.add_vision_image_size(vision["image_size"])
        writer.add_vision_patch_size(vision["patch_size"])
        writer.add_vision_embedding_length(vision["hidden_size"])
        writer.add_vision_feed_forward_length(vision["intermediate_size"])
        writer.add_vision_block_count(vision["num_hidden_layers"])
        writer.add_vision_head_count(vision["num_attention_heads"])
        writer.add_vision_attention_layernorm_eps(vision["layer_norm_eps"])
        writer.add_vision_use_gelu(True)
        writer.add_vision_image_mean(preprocessor["image_mean"])
        writer.add_vision_image_std(preprocessor["image_std"])
        writer.add_vision_preproc_image_size(preprocessor["size"]["longest_edge"])
        for name, weight in read_weights(folder):
            if name.startswith(PROJECTOR_PREFIXES):
                add_weight(writer, names, name, weight)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path, metavar="MODEL.gguf")
    parser.add_argument("projector", type=Path, metavar="PROJECTOR.gguf")
    args = parser.parse_args()
    folder = download(REPO)
    write_model(folder, args.model)
    write_projector(folder, args.projector)


if __name__ == "__main__":
    main()
