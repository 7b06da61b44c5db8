import pytest

from cannery.runtime.structure import map_ports, members
from tests.catalog.test_vectors import CASES, array_of, assert_matches
from tests.gpu.running import noting_refusal, reaches_the_gpu, run_on_device

ON_GPU = [case for case in CASES if "ranks" not in case and reaches_the_gpu(case["op"])]


def run_case(case):
    tensors = case["outputs"] | case["inputs"]
    formats = {port: tensor["format"] for port, tensor in tensors.items() if "format" in tensor}
    return run_on_device(
        case["op"], map_ports(lambda _, each: array_of(each), case["inputs"]), case["attrs"], formats=formats
    )


@pytest.mark.parametrize("case", ON_GPU, ids=lambda case: f"{case['op']}-{case['name']}")
def test_vector(case):
    with noting_refusal(case["op"], refusals := []):
        outputs = run_case(case)
    if refusals:
        pytest.skip(refusals[0])
    for port, held in case["outputs"].items():
        for actual, tensor in zip(members(outputs[port]), members(held), strict=True):
            assert_matches(case["op"], actual, tensor)
