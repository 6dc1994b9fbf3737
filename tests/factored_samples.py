"""A factored model, which only `train --best` makes for users."""

import numpy as np

from ngramkit.corpora.corpus import read_corpus
from ngramkit.corpora.readers.base import TextOptions
from ngramkit.corpora.text_source import TextSource
from ngramkit.corpora.tokenizers import Tokenizer
from ngramkit.models.factored import Factor, FactoredModel


def factored_model(sentences, factors):
    """Each factor is a distance, and either None for the word or a number by which its id's remainder is its class."""
    corpus = read_corpus(TextSource.of(sentences, TextOptions()), Tokenizer())
    ids = np.arange(len(corpus.vocabulary), dtype=np.int32)
    return FactoredModel.trained(corpus, Tokenizer(), [Factor(d, ids % k if k else None) for d, k in factors])
