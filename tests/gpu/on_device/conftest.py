import os

import pytest

if os.environ.get("TRITON_INTERPRET") == "1":
    from tests.gpu.stand_ins import round_as_a_gpu_does

    round_as_a_gpu_does()


def pytest_collection_modifyitems(items):
    for item in items:  # the interpreter computes in NumPy, and in masked lanes too
        if "on_device" in item.nodeid:
            item.add_marker(pytest.mark.filterwarnings("ignore::RuntimeWarning", "ignore:ComplexHalf"))
