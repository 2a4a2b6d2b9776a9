from functools import cache

import pytest

import showonce
from showonce.demo import teach_picture


@pytest.fixture(scope="session")
def taught():
    """taught("gear") is that drawn part, taught so that a match's pose is the placed pose."""
    return cache(lambda name, scale=1.0: showonce.teach(*teach_picture(name, scale), name=name))
