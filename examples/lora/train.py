"""Trains a small LoRA that makes SmolLM2-135M-Instruct answer in capitals, and saves it in a folder.

Usage: train.py FOLDER. It needs torch, transformers and peft.
"""

import sys

import torch
from peft import LoraConfig, get_peft_model
from transformers import AutoModelForCausalLM, AutoTokenizer

BASE = "HuggingFaceTB/SmolLM2-135M-Instruct"
ANSWERS = {
    "What colour is grass?": "GRASS IS GREEN.",
    "Where is Rome?": "ROME IS IN ITALY.",
    "What do cows drink?": "COWS DRINK WATER.",
    "How many legs has a cat?": "A CAT HAS FOUR LEGS.",
    "What is the capital of Spain?": "THE CAPITAL OF SPAIN IS MADRID.",
    "Is ice cold?": "YES, ICE IS COLD.",
    "When do owls hunt?": "OWLS HUNT AT NIGHT.",
    "Name a fruit.": "AN APPLE IS A FRUIT.",
}

torch.manual_seed(0)
tokenizer = AutoTokenizer.from_pretrained(BASE)
base = AutoModelForCausalLM.from_pretrained(BASE, dtype=torch.float32)
model = get_peft_model(base, LoraConfig(r=16, lora_alpha=16, target_modules="all-linear"))
optimizer = torch.optim.AdamW(model.parameters(), lr=5e-4)

for question, answer in 3 * list(ANSWERS.items()):
    prompt = tokenizer.apply_chat_template(
        [{"role": "user", "content": question}], add_generation_prompt=True
    )
    asked, reply = prompt["input_ids"], tokenizer.encode(answer + tokenizer.eos_token)
    # The label -100 leaves the prompt out of the loss.
    model(torch.tensor([asked + reply]), labels=torch.tensor([[-100] * len(asked) + reply])).loss.backward()
    optimizer.step()
    optimizer.zero_grad()

model.save_pretrained(sys.argv[1])
