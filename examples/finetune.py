"""stint train examples/finetune.py distilbert/distilgpt2 data/shakespeare.txt [lora]"""

import sys
from pathlib import Path

from peft import LoraConfig, get_peft_model
from transformers import AutoModelForCausalLM, AutoTokenizer

import stint

stint.init()
base = AutoModelForCausalLM.from_pretrained(sys.argv[1])
model = get_peft_model(base, LoraConfig(task_type="CAUSAL_LM")) if "lora" in sys.argv else base
tokenizer, text = AutoTokenizer.from_pretrained(sys.argv[1]), Path(sys.argv[2]).read_text("utf-8")
tokens = tokenizer(text, return_tensors="pt", verbose=False).input_ids[0]
data = [{"input_ids": window} for window in tokens.unfold(0, 128, 128)]
stint.train(model, stint.hf.loss, data, val_fraction=0.02, split_by="tail", optimizer="adamw",
            lr=1e-4, batch_size=4, global_batch_size=16, epochs=1, save_weights="trainable",
            run_dir="runs/finetune")  # fmt: skip
