"""N-gram language models: count, smooth, score.

The names here are the public interface. Each loads on first use, so importing ngramkit is instant.
"""

from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .corpora.corpus import Corpus as Corpus
    from .corpora.vocabulary import Vocabulary as Vocabulary
    from .filtering import filter as filter
    from .inspection import info as info
    from .loading import convert as convert
    from .loading import load as load
    from .neural.model import NeuralModel as NeuralModel
    from .neural.neighbors import neighbors as neighbors
    from .ngram.counts import NgramCounts as NgramCounts
    from .ngram.model import BackoffModel as BackoffModel
    from .ngram.protocol import LanguageModel as LanguageModel
    from .reporting import report as report
    from .reporting import sweep as sweep
    from .runtime.errors import NgramkitError as NgramkitError
    from .runtime.errors import NgramkitWarning as NgramkitWarning
    from .scoring import perplexity as perplexity
    from .smoothing.mixing import mix as mix
    from .smoothing.mixture import MixtureModel as MixtureModel
    from .smoothing.pruning import prune as prune
    from .tasks.crosschecking import crosscheck as crosscheck
    from .tasks.filling import fill as fill
    from .tasks.generation import generate as generate
    from .tasks.prediction import complete as complete
    from .tasks.reports import Report as Report
    from .tasks.scoring import encode as encode
    from .tasks.scoring import score as score
    from .training import count as count
    from .training import load_counts as load_counts
    from .training import train as train

__version__ = "0.1.0"

_HOMES = {
    "BackoffModel": "ngram.model",
    "Corpus": "corpora.corpus",
    "LanguageModel": "ngram.protocol",
    "MixtureModel": "smoothing.mixture",
    "NeuralModel": "neural.model",
    "NgramCounts": "ngram.counts",
    "NgramkitError": "runtime.errors",
    "NgramkitWarning": "runtime.errors",
    "Report": "tasks.reports",
    "Vocabulary": "corpora.vocabulary",
    "complete": "tasks.prediction",
    "convert": "loading",
    "count": "training",
    "crosscheck": "tasks.crosschecking",
    "encode": "tasks.scoring",
    "fill": "tasks.filling",
    "filter": "filtering",
    "generate": "tasks.generation",
    "info": "inspection",
    "load": "loading",
    "load_counts": "training",
    "mix": "smoothing.mixing",
    "neighbors": "neural.neighbors",
    "perplexity": "scoring",
    "prune": "smoothing.pruning",
    "report": "reporting",
    "score": "tasks.scoring",
    "sweep": "reporting",
    "train": "training",
}
_NEED_TORCH = [name for name, home in _HOMES.items() if home.startswith("neural.")]

if not TYPE_CHECKING:
    # `import *` should neither load PyTorch nor hide the built-in `filter`.
    __all__ = [name for name in _HOMES if name not in ("filter", *_NEED_TORCH)]

    def __getattr__(name: str) -> Any:
        if name not in _HOMES:
            raise AttributeError(f"module 'ngramkit' has no attribute {name!r}")
        if name in _NEED_TORCH:
            import_module(".runtime.errors", __name__).import_extra("torch", "neural")
        globals()[name] = getattr(import_module("." + _HOMES[name], __name__), name)
        return globals()[name]

    def __dir__() -> list[str]:
        return [*(name for name in _HOMES if name not in _NEED_TORCH or find_spec("torch")), "__version__"]
