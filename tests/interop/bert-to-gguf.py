#!/usr/bin/env python3
"""Usage: bert-to-gguf.py MODEL_DIR OUT.gguf

Converts a BERT model with mean pooling from safetensors to GGUF (F32) without torch.
"""

import json
import sys
from pathlib import Path

import gguf
import safetensors.numpy

folder, out = Path(sys.argv[1]), sys.argv[2]
config = json.loads((folder / "config.json").read_bytes())
vocab = json.loads((folder / "tokenizer.json").read_bytes())["model"]["vocab"]

writer = gguf.GGUFWriter(out, "bert")
writer.add_block_count(config["num_hidden_layers"])
writer.add_context_length(config["max_position_embeddings"])
writer.add_embedding_length(config["hidden_size"])
writer.add_feed_forward_length(config["intermediate_size"])
writer.add_head_count(config["num_attention_heads"])
writer.add_layer_norm_eps(config["layer_norm_eps"])
writer.add_causal_attention(False)
writer.add_pooling_type(gguf.PoolingType.MEAN)


def spelled(token: str) -> str:
    """llama.cpp marks the pieces that start a word, where BERT marks those that do not."""
    if token.startswith("[") and token.endswith("]"):
        return token
    return token[2:] if token.startswith("##") else "\u2581" + token


writer.add_tokenizer_model("bert")
writer.add_token_list([spelled(token) for token in sorted(vocab, key=vocab.get)])
writer.add_token_type_count(config["type_vocab_size"])

names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.BERT, config["num_hidden_layers"])
for name, weights in safetensors.numpy.load_file(folder / "model.safetensors").items():
    if not name.startswith(("pooler.", "embeddings.position_ids")):
        known_as = names.get_name(name, try_suffixes=[".weight", ".bias"])
        assert known_as, f"llama.cpp has no name for {name}"
        writer.add_tensor(known_as, weights)

writer.write_header_to_file()
writer.write_kv_data_to_file()
writer.write_tensors_to_file()
writer.close()
