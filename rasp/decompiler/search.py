"""The search for a few s-ops, the *features*, whose values at a position decide the answer there.

A set of features is scored by description length: the bits that the answers take given the features, plus a price for
each of their operations. So a feature that is only partly right still shows progress, an encoder's odd mistake costs
little, and the shorter of two right programs wins. The best sets so far take turns at being changed and extended.
"""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import islice

import numpy as np

from ..encoders.network import Network
from . import clues
from .grammar import Grammar, outer_heads, singles, stable_orders
from .rewrites import MOST_FEATURES, edits, regroupings
from .sample import Sample, Undefined
from .screening import Candidates, Reading, Screen
from .terms import HEADS, INDICES, LENGTH, TOKENS, Features, Kind, Term, cost_of, parts_of

BITS_PER_OPERATION = 6.0
_LEADS_PER_SIZE = 8
_MOST_LAYERS, _MOST_COST = 4, 60
_REWRITES_PER_STEP, _EARLY_INGREDIENTS = 300, 40
# Turns are shared out by work, not by the clock, so that a search can be repeated. The unit is one screened head.
_WORK_PER_SCORE, _WORK_PER_SCREEN, _WORK_TO_START = 100, 4000, 100_000


@dataclass
class Lead:
    """A set of features that is worth exploring, with its score, the steps that explore it, and their work so far."""

    features: Features
    bits: float
    score: float
    steps: Iterator[None]
    work: int = 0
    is_rewritten: bool = False


class Search:
    """A search on one sample. Call `step` for as long as there is time, and read `best`.

    `seeds` are sets of features to start from. `work` measures the effort so far.
    """

    def __init__(self, network: Network, sample: Sample, seed: int, seeds: Iterable[Features] = ()) -> None:
        self._network, self.sample, self._random = network, sample, np.random.default_rng(seed)
        self._grammar = Grammar(sample)
        self.work = 0
        self._scores: dict[frozenset[Term], tuple[float, float]] = {}
        self._screened: set[object] = set()
        self._screen = lru_cache(200)(lambda context: Screen(sample, context, self._random))
        # There is a list for each number of features, so that simple leads are not crowded out by patched ones.
        self._leads: list[list[Lead]] = [[] for _ in range(MOST_FEATURES + 1)]
        self._leads[0].append(Lead((), *self._score(()), self._explore_from_nothing(), is_rewritten=True))
        self._offer(seeds, np.inf, _LEADS_PER_SIZE)

    @property
    def leads(self) -> list[Lead]:
        """The leads, from the best to the worst."""
        return sorted((lead for leads in self._leads for lead in leads), key=lambda lead: lead.score)

    @property
    def best(self) -> Lead:
        """The lead with the lowest score."""
        return self.leads[0]

    def step(self) -> None:
        """Give a short turn to a lead.

        Half of all work goes to the search from nothing, which patched programs must not starve. The rest goes to the
        lead that has had the least for its promise.
        """
        lowest, (nothing,) = self.best.score, self._leads[0]

        def wait(rank: int, lead: Lead) -> float:
            handicap = (1 + rank) ** 2 * min(lead.score / max(lowest, 1), 2) ** 2
            return (lead.work + _WORK_TO_START) * handicap

        others = [pair for leads in self._leads[1:] for pair in enumerate(leads)]
        is_due = not others or 2 * nothing.work < self.work
        lead = nothing if is_due else min(others, key=lambda pair: wait(*pair))[1]
        before = self.work
        if next(lead.steps, True):
            lead.work += 100 * (self.work + _WORK_TO_START)
        self.work += 1
        lead.work += self.work - before

    @cached_property
    def _suggested(self) -> list[Term]:
        """The selectors that resemble the encoder's attention."""
        patterns = singles(self._grammar.selectors) + self._grammar.pairs
        return clues.attended_selectors(self._network, self.sample, patterns)

    @cached_property
    def _ingredients(self) -> list[Term]:
        """The s-ops to build deeper heads from. Cheap ones, and those that the encoder seems to hold, come first."""
        s_ops = self._grammar.ingredients(self._suggested)
        held = clues.probe_scores(self._network, self.sample, s_ops)
        ranks = np.array([self._oddness(each) for each in s_ops]) + np.log2(np.clip(1 - held, 1 / 16, 1))
        return [s_ops[number] for number in np.argsort(ranks, kind="stable")]

    def _oddness(self, s_op: Term) -> float:
        """Return an ingredient's cost, changed for what makes it likelier or less likely to be of use."""
        oddness = s_op.cost + 1.5 * any(value % 1 for value in self.sample.distinct(s_op))
        if s_op.op in HEADS:
            selector = s_op.operands[0]
            oddness -= selector in self._suggested
            oddness -= 3 * all(each in self._grammar.core for each in selector.operands)
            # The library's `sort` has a position's place in a stable order built in.
            oddness -= 6 * (selector in stable_orders(TOKENS))
        return oddness

    def _explore_from_nothing(self) -> Iterator[None]:
        """Try every simple head, and then the heads that use each ingredient in turn."""
        grammar = self._grammar
        # A head may tell nothing alone and all beside the token or the index, as where the two are compared.
        contexts: list[Features] = [(), (TOKENS,), (INDICES,), (LENGTH,), (TOKENS, INDICES), (INDICES, LENGTH)]
        self._offer(contexts[1:], self._score(())[1], len(contexts))
        for context in contexts:
            self._extend(context, grammar.few)
            yield
        ingredients = self._ingredients
        for number, ingredient in enumerate(ingredients):
            self._extend((), grammar.heads_using(ingredient, self._suggested[:2], ()))
            yield
            # The costlier tries follow behind, at half the pace.
            if number % 2:
                earlier = ingredients[number // 2]
                self._extend((earlier,), grammar.heads_using(earlier, (), ()))
                yield
                if number > _EARLY_INGREDIENTS:
                    earlier = ingredients[(number - _EARLY_INGREDIENTS) // 2]
                    self._extend((TOKENS,), grammar.heads_using(earlier, (), ()))
                    yield
                    self._extend((earlier,), grammar.few)
                    yield
            if number in (_EARLY_INGREDIENTS, 3 * _EARLY_INGREDIENTS):
                self._extend(() if number == _EARLY_INGREDIENTS else (TOKENS,), grammar.many)
                yield

    def _explore(self, features: Features) -> Iterator[None]:
        """Rewrite a set of features, and then screen heads to add to it or to put in the place of one feature."""
        grammar, score = self._grammar, self._score(features)[1]
        for rewrites in (regroupings(features, grammar), edits(features, grammar, len(self.sample.alphabet.texts))):
            while chunk := list(islice(rewrites, _REWRITES_PER_STEP)):
                self._offer(chunk, score, 2)
                yield
        for lead in self.leads:
            lead.is_rewritten |= lead.features == features
        # Each way is the features that stay, and the selectors and readings that a new head may borrow.
        ways = [(tuple(f for f in features if f != old), *outer_heads((old,))) for old in features if old.layers]
        if len(features) < MOST_FEATURES:
            ways.insert(0, (features, outer_heads(features)[0][:1], []))
        for context, partners, readings in ways:
            self._extend(context, grammar.few)
            yield
            if partners and self._is_new(context, *partners, *readings):
                self._extend(context, grammar.heads_near(partners, readings))
                yield
        own = [part for part in parts_of(features) if part.kind is not Kind.SELECTOR and part.operands]
        yield from self._use_ingredients(own, [*ways, ((), [], [])])
        for context, _, _ in ways[:1]:
            self._extend(context, grammar.many)
            yield
        yield from self._use_ingredients(self._ingredients, ways)

    def _use_ingredients(
        self, ingredients: Sequence[Term], ways: Sequence[tuple[Features, list[Term], list[Reading]]]
    ) -> Iterator[None]:
        for ingredient in ingredients:
            for context, partners, readings in ways:
                if self._is_new(context, ingredient, *partners, *readings):
                    self._extend(context, self._grammar.heads_using(ingredient, partners, readings))
                    yield

    def _is_new(self, context: Features, *what: object) -> bool:
        """Return whether this is the first call with these arguments."""
        before = len(self._screened)
        self._screened.add((frozenset(context), *what))
        return len(self._screened) > before

    def _extend(self, context: Features, candidates: Candidates) -> None:
        """Screen heads as one more feature beside `context`, and make leads of the best."""
        if candidates in (self._grammar.few, self._grammar.many) and not self._is_new(context, candidates):
            return
        self.work += _WORK_PER_SCREEN + len(candidates.heads)
        heads = self._screen(context).best(candidates)
        self._offer(((*context, head) for head in heads), self._score(context)[1], 3)

    def _score(self, features: Features) -> tuple[float, float]:
        """Return the bits of the answers, and those with the price of the features. Both are infinite if they fail."""
        key = frozenset(features)
        if key not in self._scores:
            if len(self._scores) > 50_000:
                self._scores.clear()
            self.work += _WORK_PER_SCORE
            bits, cost = np.inf, cost_of(features)
            if len(key) <= MOST_FEATURES and cost <= _MOST_COST and all(f.layers <= _MOST_LAYERS for f in features):
                with suppress(Undefined):
                    bits = self.sample.bits(features)
            self._scores[key] = bits, bits + BITS_PER_OPERATION * (cost + len(key))
        return self._scores[key]

    def _offer(self, offered: Iterable[Features], to_beat: float, most: int) -> None:
        """Make leads of up to `most` of the offered sets, if they score below `to_beat` and are among the best."""
        scored = [(self._score(each), each) for each in (tuple(dict.fromkeys(each)) for each in offered) if each]
        for (bits, score), features in sorted(scored, key=lambda pair: pair[0][1]):
            if score >= to_beat or not most:
                break
            leads = self._leads[len(features)]
            # Features that take the same bits almost surely group the positions in the same way.
            twins = [lead for lead in leads if abs(lead.bits - bits) < 1e-6]
            if all(score < twin.score - 1e-6 for twin in twins):
                most -= 1
                leads[:] = [lead for lead in leads if abs(lead.bits - bits) >= 1e-6]
                leads.append(Lead(features, bits, score, self._explore(features)))
                leads.sort(key=lambda lead: lead.score)
                del leads[_LEADS_PER_SIZE:]
