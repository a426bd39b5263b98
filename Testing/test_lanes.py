import itertools
import time

import pytest

from mskcad.lanes import in_lanes


@pytest.mark.parametrize("lanes", [1, 3])
def test_answers_keep_their_order_and_few_are_made_ahead(lanes):
    def slow_when_even(number):
        time.sleep(0.002 * (number % 2 == 0))
        return 1 / (9 - number)

    taken = itertools.count()
    answers = in_lanes(slow_when_even, taken, lanes)
    assert list(itertools.islice(answers, 3)) == [1 / 9, 1 / 8, 1 / 7]
    with pytest.raises(ZeroDivisionError):
        list(answers)
    assert next(taken) <= 10 + 2 * lanes
