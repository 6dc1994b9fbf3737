"""Train a few smoothers on Python's own help text, and compare them on held-out lines."""

import logging
from pydoc_data.topics import topics

import ngramkit

logging.basicConfig(level=logging.INFO, format="%(message)s")

# Topics share whole paragraphs, and a held-out line must not be in the training text.
lines = list(dict.fromkeys(line.strip() for text in topics.values() for line in text.split("\n")))
lines = [line for line in lines if len(line.split()) > 3]
held_out = lines[::10]
training = [line for i, line in enumerate(lines) if i % 10]

print(f"Trigram models of {len(training):,} lines of Python's documentation\n")
print(f"{'smoothing':<14}{'held-out perplexity':>20}")
for smoothing in ("add-k", "witten-bell", "katz", "kneser-ney"):
    model = ngramkit.train(training, order=3, smoothing=smoothing, tokenizer="words", lowercase=True)
    print(f"{smoothing:<14}{ngramkit.perplexity(model, held_out).perplexity:>20.1f}")

print(f"\n{'NLL':>6}  sentence, under kneser-ney (lower is likelier)")
for sentence in ("The function returns a new object.", "Object new a returns function the."):
    print(f"{model.nll(sentence):>6.1f}  {sentence}")
