"""Normal scores of the ranks of draws, for use inside a kernel."""

import math
from functools import lru_cache

import numpy as np

from cobnut.compiler.runtime.kernel import kernel

# The bucket sort gives up after this many moves per draw.
_MOST_MOVES = 8


@lru_cache(maxsize=1)
def normal_scores(n: int) -> np.ndarray:
    """Blom's normal scores of the ranks 1, 1.5, 2, ..., n; tied draws share a mean rank."""
    scores = np.zeros(2 * n - 1)
    _fill_normal_scores(scores, n)
    return scores


@kernel
def _fill_normal_scores(scores: np.ndarray, n: int) -> None:
    for index in range(n - 1):
        probability = (0.5 * index + 0.625) / (n + 0.25)
        # Abramowitz and Stegun's 26.2.23 is good to 5e-4, and a Halley step cubes that.
        t = math.sqrt(-2 * math.log(probability))
        numerator = 2.515517 + t * (0.802853 + t * 0.010328)
        z = numerator / (1 + t * (1.432788 + t * (0.189269 + t * 0.001308))) - t
        excess = 0.5 * math.erfc(-z / math.sqrt(2)) - probability
        newton = excess * math.sqrt(2 * math.pi) * math.exp(0.5 * z * z)
        z -= newton / (1 + 0.5 * z * newton)
        scores[index] = z
        scores[2 * n - 2 - index] = -z


class Ranker:
    """Working memory for ranking `n` finite draws."""

    def __init__(self, n: int) -> None:
        self.n = n
        self.ascending, self.distances = np.empty(n), np.empty(n)
        self.buckets, self.outwards = np.empty(n, dtype=np.int64), np.empty(n, dtype=np.int64)
        self.places = np.empty(2 * n + 2, dtype=np.int64)

    def sort(self, values: np.ndarray, order: np.ndarray, mean: float, sd: float) -> bool:
        """Fill `order` and `ascending`, or give up and return False.

        Draws are mostly bell-shaped. Buckets of that shape leave little for an insertion sort to do,
        which is several times as fast as a general sort.
        """
        n, ascending, buckets, places = self.n, self.ascending, self.buckets, self.places
        places[:] = 0
        for i in range(n):
            deviation = values[i] - mean
            buckets[i] = int(n + n * (deviation / (sd + abs(deviation))))
        for i in range(n):
            places[buckets[i] + 1] += 1
        total = 0
        for bucket in range(len(places)):
            total += places[bucket]
            places[bucket] = total
        for i in range(n):
            place = places[buckets[i]]
            places[buckets[i]] = place + 1
            ascending[place], order[place] = values[i], i

        moves = 0
        for i in range(1, n):
            value, index, place = ascending[i], order[i], i
            while place > 0 and ascending[place - 1] > value:
                ascending[place], order[place] = ascending[place - 1], order[place - 1]
                place -= 1
            ascending[place], order[place] = value, index
            moves += i - place
            if moves > _MOST_MOVES * n:
                return False
        return True

    def adopt(self, values: np.ndarray, order: np.ndarray) -> None:
        for i in range(self.n):
            self.ascending[i] = values[order[i]]

    def score(self, order: np.ndarray, scores: np.ndarray, plain: np.ndarray, folded: np.ndarray) -> None:
        """Score each draw by its rank, and by the rank of its distance from the median."""
        n, ascending = self.n, self.ascending
        _score_ranks(ascending, order, scores, plain)
        # The distances need no second sort: the two sorted halves merge, from their far ends.
        median = 0.5 * (ascending[n // 2 - 1] + ascending[n // 2])
        low = 0
        for taken in range(n):
            high = n - 1 - taken + low
            below, above = median - ascending[low], ascending[high] - median
            self.distances[n - 1 - taken] = max(below, above)
            self.outwards[n - 1 - taken] = order[low if below > above else high]
            low += int(below > above)
        _score_ranks(self.distances, self.outwards, scores, folded)


def _score_ranks(ascending: np.ndarray, order: np.ndarray, scores: np.ndarray, out: np.ndarray) -> None:
    """Give the draw at `order[i]`, whose value is `ascending[i]`, the normal score of its rank."""
    n = len(order)
    first = 0
    for last in range(n):
        if last == n - 1 or ascending[last + 1] != ascending[last]:
            score = scores[first + last]
            while first <= last:
                out[order[first]] = score
                first += 1
