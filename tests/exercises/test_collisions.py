"""The ids with which exercise 07 is graded really collide."""

import hashlib
import zlib

import pytest

from labsupport.notebook.grading.collisions import COLLISIONS


def digest(algorithm, text):
    if algorithm == "CRC-32":
        return f"{zlib.crc32(text.encode()):08x}"
    return hashlib.new(algorithm.lower().replace("-", ""), text.encode()).hexdigest()


@pytest.mark.parametrize("algorithm", COLLISIONS)
def test_two_ids_share_the_first_eight_digits(algorithm):
    first, second = COLLISIONS[algorithm]
    assert first != second
    assert digest(algorithm, first)[:8] == digest(algorithm, second)[:8]
