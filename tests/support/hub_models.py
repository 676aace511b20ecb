"""A folder like distilgpt2's, whose tokens are bytes, and the real one from the hub."""

import sys
from pathlib import Path

import tokenizers
import transformers
from jobs import Job

TEMPLATE = (
    "{% for m in messages %}[{{ m.role }}]{{ m.content }}<end>{% endfor %}"
    "{% if add_generation_prompt %}[assistant]{% endif %}"
)


def downloaded(name):
    code = "import sys, huggingface_hub as hub; print(hub.snapshot_download(sys.argv[1], "
    code += "allow_patterns=['*.json', '*.txt', 'model.safetensors']))"
    job = Job([sys.executable, "-c", code, name], {"HF_HUB_OFFLINE": "0"})
    return Path(job.expect(0).output.split()[-1])


def write_tiny(folder, **options):
    levels = tokenizers.pre_tokenizers.ByteLevel
    own = tokenizers.Tokenizer(
        tokenizers.models.BPE({byte: n for n, byte in enumerate(sorted(levels.alphabet()))}, [])
    )
    own.pre_tokenizer, own.decoder = levels(add_prefix_space=False), tokenizers.decoders.ByteLevel()
    transformers.PreTrainedTokenizerFast(
        tokenizer_object=own, eos_token="<end>", chat_template=TEMPLATE
    ).save_pretrained(folder)
    sizes = {"vocab_size": 257, "n_positions": 256, "n_embd": 16, "n_layer": 1, "n_head": 2}
    config = transformers.GPT2Config(**sizes, bos_token_id=256, eos_token_id=256, **options)
    transformers.GPT2LMHeadModel(config).save_pretrained(folder)
    return folder
