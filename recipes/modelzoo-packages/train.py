"""Imports all that the Model Zoo does, and trains a tiny BERT for one step."""

import importlib

import torch
from transformers import BertConfig, BertForMaskedLM

OTHERS = "yaml numpy tensorboard nltk keras_preprocessing filelock huggingface_hub torchvision"
for name in OTHERS.split():
    importlib.import_module(name)

torch.manual_seed(0)
sizes = {"hidden_size": 16, "intermediate_size": 32, "num_attention_heads": 2}
model = BertForMaskedLM(BertConfig(vocab_size=50, num_hidden_layers=1, **sizes)).eval()
words = torch.randint(50, (4, 8))
before = model(words, labels=words).loss
before.backward()
torch.optim.SGD(model.parameters(), lr=0.1).step()
after = model(words, labels=words).loss
assert after < before, (before, after)
print(f"one step lowered the loss from {before:.3f} to {after:.3f}")
