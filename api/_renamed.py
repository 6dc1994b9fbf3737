"""The old homes of classes that a release's pickles name, so that those pickles keep loading."""

from importlib import import_module
from importlib.machinery import ModuleSpec
from types import ModuleType

#: For each module that is gone, the module that now holds each of its classes.
MOVED = {
    "neural.model": {"NeuralModel": "models.neural"},
    "neural.neighbors": {"Neighbor": "tasks.predict.neighbors"},
    "neural.trainer": {"DivergedError": "training.divergence"},
    "ngram.kenlm_binary": {"KenlmBinary": "models.files"},
    "ngram.levels": {"Compact": "ngram.storage.levels"},
    "ngram.model": {"BackoffModel": "models.backoff"},
    "ngram.packing": {"Packed": "ngram.storage.packed_columns", "Quantized": "ngram.storage.packed_columns"},
    "ngram.protocol": {"TokenScores": "models.protocol", "LanguageModel": "models.protocol"},
    "rasp.architecture": dict.fromkeys(["Architecture", "Definition", "Head", "Layer"], "rasp.analysis.architecture"),
    "rasp.calculator": {"Grid": "rasp.language.expression_interpreter"},
    "rasp.drawing": dict.fromkeys(["Drawing", "draw"], "rasp.analysis.diagram"),
    "rasp.expressions": dict.fromkeys(
        ["SOp", "Selector", "aggregate", "indicator", "lookup", "select", "where"], "rasp.graph.expressions"
    ),
    "rasp.interpreter": dict.fromkeys(["execute", "load"], "rasp.language.interpreter"),
    "rasp.library": dict.fromkeys(
        [
            "average",
            "contains",
            "count",
            "has_focus",
            "load_from_location",
            "mark_first_instance",
            "mark_last_instance",
            "maximum",
            "minimum",
            "select_from_first",
            "select_from_last",
            "select_next_identical",
            "selector_width",
            "shift",
            "sort",
        ],
        "rasp.graph.standard_library",
    ),
    "rasp.nodes": dict.fromkeys(["LocatedError", "Node", "Step"], "rasp.graph.nodes"),
    "rasp.parsing": {"UnfinishedError": "rasp.language.parser"},
    "rasp.predefined": dict.fromkeys(["Function", "_len", "_range", "_zip"], "rasp.language.predefined_names"),
    "rasp.results": dict.fromkeys(["Example", "HeadResult", "Result", "Run"], "rasp.experiments.results"),
    "rasp.settings": {"Settings": "rasp.experiments.experiment_settings"},
    "rasp.tables": dict.fromkeys(["Table", "table"], "rasp.experiments.results_table"),
    "smoothing.mixture": {"MixtureModel": "models.mixture", "_Columns": "models.mixture"},
    "tasks.crosschecking": {"Crosscheck": "tasks.crosscheck", "Place": "tasks.crosscheck"},
    "tasks.evaluation": {"Perplexity": "tasks.score.totals"},
    "tasks.filtering": {"Filtered": "tasks.filter.result"},
    "tasks.prediction": {"Suggestion": "tasks.predict.completion"},
    "tasks.reports": {"Report": "tasks.report.document"},
    "tasks.scoring": {"Scores": "tasks.score.scores"},
}


class OldModuleFinder:
    """Answers the import of a module in `MOVED` with one that holds just those classes."""

    def find_spec(self, name: str, *_: object) -> ModuleSpec | None:
        is_moved = name.startswith("ngramkit.") and name.removeprefix("ngramkit.") in MOVED
        return ModuleSpec(name, self) if is_moved else None  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        for name, home in MOVED[module.__name__.removeprefix("ngramkit.")].items():
            setattr(module, name, getattr(import_module(f"ngramkit.{home}"), name))
