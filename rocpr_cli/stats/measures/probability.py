"""Measures that read the scores as probabilities of the positive class."""

from typing import NamedTuple

import numpy as np

from rocpr_cli.stats.core.band import Band
from rocpr_cli.stats.core.reduce import Reducer
from rocpr_cli.stats.core.segments import Array, Number, Segments
from rocpr_cli.stats.core.sums import MASS, NEGATIVE, POSITIVE, Totals

# Bins are closed on the right, (0.1, 0.2], as in scikit-learn; keys run from the top bin down.
_BIN_EDGE_KEYS = np.append(-np.inf, -np.arange(9, 0, -1) / 10)
_LOGIT_EDGE_KEYS = np.append(-np.inf, np.log(np.arange(1, 10) / np.arange(9, 0, -1)))
_BINS = len(_BIN_EDGE_KEYS)


class Probabilities:
    """Reads keys as probabilities, or as the logits that stand for them."""

    def __init__(self, are_logits: bool) -> None:
        self.are_logits = are_logits

    def probability(self, keys: Array) -> Array:
        probability: Array = 1 / (1 + np.exp(keys)) if self.are_logits else -keys
        return probability

    def log_odds(self, keys: Array) -> Array:
        log_odds: Array = -keys if self.are_logits else np.log(-keys / (1 + keys))
        return log_odds

    def odds(self, keys: Array) -> Array:
        """Undefined for a probability of 1, and for what is none."""
        odds = np.exp(-keys) if self.are_logits else -keys / (1 + keys)
        return np.where((odds >= 0) & (odds < np.inf), odds, np.nan)


class MeanLoss(Probabilities, Reducer[Array, Number]):
    """The weighted mean of a loss on each row."""

    def loss(self, keys: Array, side: int) -> Number:
        raise NotImplementedError

    def of(self, band: Band) -> Array:
        def total(side: int) -> Number:
            rows = band.classes[side]
            loss, mass = self.loss(rows.keys, side), rows.column(MASS)
            if mass is not None:
                loss = np.where(mass > 0, mass * loss, 0)
            return band.spans[side].sum(loss)

        losses: Array = total(POSITIVE) + band.totals.factor * total(NEGATIVE)
        return losses

    def finish(self, parts: Array, by_slice: Segments, totals: Totals) -> Number:
        return by_slice.sum(parts) / totals.mass


class MeanProbability(MeanLoss):
    """The share of rows that the scores expect to be positive."""

    def loss(self, keys: Array, side: int) -> Number:
        return self.probability(keys)


class Brier(MeanLoss):
    """The squared error, as in scikit-learn's brier_score_loss."""

    def loss(self, keys: Array, side: int) -> Number:
        if side == NEGATIVE:
            return np.square(self.probability(keys))
        return np.square(self.probability(-keys) if self.are_logits else 1 + keys)


class LogLoss(MeanLoss):
    """The negative log of the true class's probability: scikit-learn's log_loss, unclipped."""

    def loss(self, keys: Array, side: int) -> Number:
        if self.are_logits:
            return np.logaddexp(0, keys if side == POSITIVE else -keys)
        return 0.0 - (np.log(-keys) if side == POSITIVE else np.log1p(keys))


class Bins(NamedTuple):
    """Ten bins of score, lowest first: their weight, that of their positives, and the expected."""

    mass: Array
    observed: Array
    expected: Array


class TenBins(Probabilities, Reducer[Bins, Bins]):
    """The bins of equal width that ECE is defined on."""

    @property
    def _edges(self) -> Array:
        return _LOGIT_EDGE_KEYS if self.are_logits else _BIN_EDGE_KEYS

    def bin_of(self, keys: Array) -> Array:
        return _BINS - self._edges.searchsorted(keys, "right")

    def _binned(self, band: Band, side: int) -> tuple[Array, Array]:
        """One class's weight and summed probability, as segments × bins."""
        rows = band.classes[side]
        edges = np.tile(self._edges, band.count)
        firsts = band.search(side, edges, Segments.equal(band.count, _BINS), "left")
        bins = Segments(np.append(firsts, len(rows.keys)))
        weights, probability = rows.column(MASS), self.probability(rows.keys)
        mass = bins.sizes if weights is None else bins.sum(weights)
        expected = bins.sum(probability if weights is None else weights * probability)
        return mass.reshape(-1, _BINS)[:, ::-1], expected.reshape(-1, _BINS)[:, ::-1]

    def of(self, band: Band) -> Bins:
        pos_mass, pos_expected = self._binned(band, POSITIVE)
        neg_mass, neg_expected = self._binned(band, NEGATIVE)
        factor = np.reshape(band.totals.factor, (-1, 1))
        return Bins(
            pos_mass + factor * neg_mass, pos_mass + 0.0, pos_expected + factor * neg_expected
        )

    def finish(self, parts: Bins, by_slice: Segments, totals: Totals) -> Bins:
        return Bins._make(by_slice.sum(column) for column in parts)
