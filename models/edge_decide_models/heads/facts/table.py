"""The `facts` head's table in training: a vector for each name, and a line for each scale."""

import torch
from torch import Tensor, nn

from edge_decide.heads.facts.head import INNER, Scales

_SLOPE_GAIN = 10.0
"""A slope is one parameter where the bends are dozens, so it takes larger steps."""
_FIRST_SLOPE = 0.3
_TILT = 6.0
_MINOR_SHARE = 0.3
_MINOR_COST = 20.0
_EARLY_COST, _LATE_COST = 0.2, 0.7


class Embeddings(nn.Module):
    """A knot's vector is its scale's slope at that place, plus the sum of the bends up to it."""

    def __init__(self, names: int, scales: Scales) -> None:
        super().__init__()
        self.scale_of_knot = torch.from_numpy(scales.knots // 2 + 1).long()
        self._knots_in_scale = self.scale_of_knot.bincount()[:, None]
        places = self._centred(torch.from_numpy(scales.knots % 2).float()[:, None])
        self._places = places / (self._mean(places.square()).sqrt() + 1e-9)
        for name in ("scale_of_knot", "_knots_in_scale", "_places"):  # they move with the module
            self.register_buffer(name, vars(self).pop(name), persistent=False)

        self.names = nn.Parameter(torch.randn(names, INNER) / 2)
        self.bends = nn.Parameter(torch.zeros(len(scales.knots), INNER))
        slopes = torch.randn(len(self._knots_in_scale), INNER) * _FIRST_SLOPE
        self.slopes = nn.Parameter(slopes / _SLOPE_GAIN)

    @torch.no_grad()
    def tilt(self) -> None:
        """Make each line steep, so that numbers stand out before anything is learned."""
        sizes = self._knots_in_scale
        self.bends.add_(
            (_TILT * torch.randn(len(sizes), INNER).to(sizes.device) / sizes)[self.scale_of_knot]
        )

    def forward(self) -> Tensor:
        slopes = _SLOPE_GAIN * self.slopes.index_select(0, self.scale_of_knot)
        lines = self._centred(self.bends.cumsum(dim=0)) + slopes * self._places
        # The last row is only ever the knot above the last one, with a weight of zero.
        return torch.cat([self.names, lines, lines.new_zeros(1, INNER)])

    def penalty(self, done: float) -> Tensor:
        """It keeps a line flat wherever the data does not ask for more, as a tree would.

        `done` is the share of the fit that is over. In the first half lines are cheap, so that
        readings which matter only together are found. In the second, lines that stayed small cost
        far more, or hundreds of them would add up to noise.
        """
        bends = self._sum(_length(self.bends))
        slopes = _length(_SLOPE_GAIN * self.slopes)
        if done < 0.5:
            return _EARLY_COST * (bends + 2 * done * slopes).sum()
        sizes = (bends + 3 * slopes).detach()
        shortfall = (1 - sizes / (_MINOR_SHARE * sizes.max())).clamp(min=0)
        return _LATE_COST * ((1 + _MINOR_COST * shortfall) * (bends + slopes)).sum()

    def _sum(self, of_knots: Tensor) -> Tensor:
        sums = of_knots.new_zeros(len(self._knots_in_scale), of_knots.shape[1])
        return sums.index_add(0, self.scale_of_knot, of_knots)

    def _mean(self, of_knots: Tensor) -> Tensor:
        """For each knot, over its scale."""
        return (self._sum(of_knots) / self._knots_in_scale).index_select(0, self.scale_of_knot)

    def _centred(self, of_knots: Tensor) -> Tensor:
        return of_knots - self._mean(of_knots)


def _length(vectors: Tensor) -> Tensor:
    return (vectors.square().sum(dim=1, keepdim=True) + 1e-10).sqrt()
