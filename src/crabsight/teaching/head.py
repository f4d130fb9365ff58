"""The taught head: for each pair of classes, kernel ridge regression on each view of a crab, blended by merit.

Flaps tell females apart and claws males, so each pair weighs the views for itself. Ridge regression gives what it
would say of any group that is left out without being fitted again, so that costs little.

Fur changes only a few of the claws' features, which ridge regression drowns in the rest. So that view also has a
nearest-centroid classifier that favours the features in which the classes differ most.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from crabsight.core.arrays import Array
from crabsight.runtime.taught import class_shares

_RIDGE = 0.1  # against a kernel whose diagonal averages 1
_SHARPNESS = 4  # a view's weight falls with this power of its error
_SCALES = np.geomspace(0.2, 12, 40)  # of logits, for each unit of regression
_FOLDS = 10


@dataclass(frozen=True)
class _PairFit:
    rows: Array  # of the examples of its two classes
    duals: Array  # (views, rows): a logit is the sum of these times the kernels
    sparse: Array  # weights of the sparse view's centred features
    bias: float
    view_weights: Array


class HeadFitter:
    def __init__(self, views: Sequence[Array], labels: Array, groups: Array, sparse_view: int = 0) -> None:
        """Each of `views` is (examples, features). Examples of one of `groups` are left out together."""
        self._labels, self._groups, self._classes = labels, groups, int(labels.max()) + 1
        self._means = [view.mean(axis=0) for view in views]
        centred = [view - mean for view, mean in zip(views, self._means, strict=True)]
        self._spreads = [max(float(np.einsum("ij,ij", view, view)) / len(view), 1e-9) for view in centred]
        self._centred, self._sparse_view = centred, sparse_view
        self._kernels = np.array(
            [view @ view.T / spread for view, spread in zip(centred, self._spreads, strict=True)], float
        )

    def weights(self) -> tuple[Array, Array]:
        """As `TaughtHead` stores them, and (pairs, views): how much each view counts."""
        fits, rows = self._fit(np.arange(len(self._labels))), []
        for fit in fits:
            parts = [
                dual.astype(np.float32) @ view[fit.rows] / spread
                for dual, view, spread in zip(fit.duals, self._centred, self._spreads, strict=True)
            ]
            parts[self._sparse_view] = parts[self._sparse_view] + fit.sparse
            rows.append(np.concatenate([*parts, [fit.bias - sum(map(np.dot, parts, self._means, strict=True))]]))
        return np.array(rows, "<f4"), np.array([fit.view_weights for fit in fits])

    def cross_validated(self, share: float = 1) -> Array:
        """(examples, classes): shares from heads that saw nothing of an example's group, and `share` of the rest."""
        shares, rng = np.zeros((len(self._labels), self._classes)), np.random.default_rng(0)
        # Dealt out class by class, so that each fold leaves the classes in balance.
        names, first = np.unique(self._groups, return_index=True)
        order = names[np.argsort(self._labels[first], kind="stable")]
        for fold in range(min(_FOLDS, len(order))):
            is_out = np.isin(self._groups, order[fold::_FOLDS])
            own = (rng.permutation(np.flatnonzero(~is_out & (self._labels == label))) for label in range(self._classes))
            fits = self._fit(np.concatenate([rows[: max(2, round(share * len(rows)))] for rows in own]))
            logits = [
                np.einsum("vor,vr->o", self._kernels[:, is_out][:, :, fit.rows], fit.duals)
                + self._centred[self._sparse_view][is_out] @ fit.sparse
                + fit.bias
                for fit in fits
            ]
            shares[is_out] = class_shares(np.transpose(logits), self._classes)
        return shares

    def _fit(self, rows: Array) -> list[_PairFit]:
        return [
            self._fit_pair(rows[np.isin(self._labels[rows], pair)], pair[0])
            for pair in combinations(range(self._classes), 2)
        ]

    def _fit_pair(self, rows: Array, first: int) -> _PairFit:
        signs, views = np.where(self._labels[rows] == first, 1.0, -1.0), len(self._kernels)
        counts = np.where(signs > 0, (signs > 0).sum(), (signs < 0).sum())
        if len({*signs}) < 2:
            return _PairFit(
                rows,
                np.zeros((views, len(rows))),
                0 * self._means[self._sparse_view],
                5.0 * signs[:1].sum(),
                np.zeros(views),
            )
        balance = len(rows) / (2 * counts)  # both classes count alike, however many examples each has
        inverses = np.linalg.inv(self._kernels[:, rows][:, :, rows] + 1 + np.diag(_RIDGE / balance))
        duals, left_out = inverses @ signs, np.empty((views + 1, len(rows)))
        units, features = _units(self._groups[rows], signs), self._centred[self._sparse_view][rows]
        for members in units:
            residuals = np.linalg.solve(inverses[:, members][:, :, members], duals[:, members, None])[..., 0]
            left_out[:-1, members] = signs[members] - residuals
        for fold in range(min(_FOLDS, len(units))):
            is_out = np.isin(np.arange(len(rows)), np.concatenate(units[fold::_FOLDS]))
            direction, offset = _centroid_rule(features[~is_out], signs[~is_out])
            left_out[-1, is_out] = features[is_out] @ direction + offset
        errors = (balance * np.maximum(1 - signs * left_out, 0) ** 2).mean(axis=1)
        weights = (errors + 0.02) ** -_SHARPNESS
        margins = signs * ((weights := weights / weights.sum()) @ left_out)
        # Platt's scaling, with his soft targets, so that few examples never make it certain.
        wanted, logits = (counts + 1) / (counts + 2), np.outer(_SCALES, margins)
        scale = _SCALES[(balance * (np.logaddexp(0, logits) - wanted * logits)).sum(axis=1).argmin()]
        (direction, offset), sparse_weight, weights = _centroid_rule(features, signs), weights[-1], weights[:-1]
        duals = scale * weights[:, None] * duals
        weights[self._sparse_view] += sparse_weight
        bias = float(duals.sum() + scale * sparse_weight * offset)
        return _PairFit(rows, duals, scale * sparse_weight * direction, bias, weights)


def _centroid_rule(features: Array, signs: Array) -> tuple[Array, float]:
    """Weights and a bias that give 1 and -1 at the two classes' means. A feature counts by its t statistic, cubed."""
    first, second = features[signs > 0], features[signs < 0]
    if not (len(first) and len(second)):
        return np.zeros(features.shape[1]), 0
    gap, variance = first.mean(axis=0) - second.mean(axis=0), first.var(axis=0) + second.var(axis=0)
    spread = np.sqrt(variance + np.median(variance) / 2 + 1e-12)  # so that no steady feature leads by chance
    direction = (gap / spread) ** 3 / spread
    direction *= 2 / max(float(direction @ gap), 1e-12)
    return direction, float(1 - first.mean(axis=0) @ direction)


def _units(groups: Array, signs: Array) -> list[Array]:
    """What to leave out together: each group, or each example if a class has only one group."""
    if min(len({*groups[signs == sign]}) for sign in (1, -1)) < 2:
        return [*np.arange(len(groups))[:, None]]
    return [np.flatnonzero(groups == group) for group in np.unique(groups)]
