import pytest

pytest.register_assert_rewrite(__name__ + ".checks")
