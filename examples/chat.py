"""Teaches a chat model the assistant's turns of some conversations, by LoRA on a bf16 base.

stint train examples/chat.py HuggingFaceTB/SmolLM2-135M-Instruct examples/chat.jsonl
stint export runs/chat -o runs/chat-adapter
"""

import json
import sys
from pathlib import Path
from typing import Any

import torch
from peft import LoraConfig, get_peft_model
from transformers import AutoModelForCausalLM, AutoTokenizer, DataCollatorForSeq2Seq

import stint

IGNORED = -100


def sample_of(messages: list[dict[str, str]], tokenizer: Any) -> dict[str, list[int]]:
    """Only what the assistant says has labels, up to the token that ends its turn."""

    def tokens_of(turns: int, prompts: bool = False) -> list[int]:
        own = tokenizer.apply_chat_template(
            messages[:turns], add_generation_prompt=prompts, return_dict=True
        )
        return list(own["input_ids"])

    tokens = tokens_of(len(messages))
    labels = [IGNORED] * len(tokens)
    for turn in (turn for turn, said in enumerate(messages) if said["role"] == "assistant"):
        prompt, answered = tokens_of(turn, prompts=True), tokens_of(turn + 1)
        if tokens[: len(prompt)] != prompt or tokens[: len(answered)] != answered:
            raise ValueError("the chat template rewrites earlier turns, so none can be told apart")
        labels[len(prompt) : len(answered)] = answered[len(prompt) :]
    return {"input_ids": tokens, "labels": labels}


def main(name: str, conversations: str) -> None:
    job = stint.init()
    with job.main_first():
        tokenizer = AutoTokenizer.from_pretrained(name)
        base = AutoModelForCausalLM.from_pretrained(name, dtype=torch.bfloat16)
    tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
    lines = Path(conversations).read_text("utf-8-sig").split("\n")
    data = [sample_of(json.loads(line)["messages"], tokenizer) for line in lines if line.strip()]
    stint.train(
        get_peft_model(base, LoraConfig(task_type="CAUSAL_LM", target_modules="all-linear")),
        stint.hf.loss,
        data,
        collate=DataCollatorForSeq2Seq(tokenizer, label_pad_token_id=IGNORED),
        val_fraction=0.2,
        optimizer="adamw",
        lr=1e-3,
        batch_size=2,
        global_batch_size=4,
        epochs=5,
        save_weights="trainable",
        run_dir="runs/chat",
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
