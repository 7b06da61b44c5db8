import struct

import pytest

from tests.cases.helpers import EXAMPLES, write_cases


def tilings(cli, case, *options):
    (found,) = cli("tiling", EXAMPLES, "-k", case, "--format", "json", *options).json["cases"]
    return found["tilings"]


def test_text(cli, tmp_path):
    result = cli("tiling", write_cases(tmp_path / "cases.csv", "one"), "--soc", "Ascend910B3")
    assert result.status == 0
    assert result.out.startswith("one (Add): key 0")
    assert struct.pack("<3q", 10, 200, 10).hex() in result.out
    assert "(ascend910b, 40 vector cores, 196608 UB bytes)" in result.out


def test_a_collective_has_a_tiling_per_rank(cli):
    ranks = tilings(cli, "notify_dispatch_ep4", "--soc", "ascend910b", "--vector-cores", 7, "--ub-bytes", 4096)
    assert [(each["fields"]["rankId"], each["block_dim"], each["fields"]["totalUbSize"]) for each in ranks] == [
        (rank, 7, 4096) for rank in range(4)
    ]


def test_deterministic_mode(cli):
    (tiling,) = tilings(cli, "coalesce_sparse_rows", "--soc", "ascend910b", "--deterministic")
    assert tiling["fields"]["usedCoreNum"] == 1


def test_an_operator_that_the_chip_lacks_fails_its_row(cli):
    result = cli("tiling", EXAMPLES, "--soc", "ascend910b", "--op", "stride_add", "--op", "hc_post")
    assert result.status == 1
    assert "not defined for ascend910b" in result.err
    assert "hc_post_batch (HcPost)" in result.out


def test_it_needs_a_known_soc(cli):
    assert cli("tiling", EXAMPLES).status == 2
    result = cli("tiling", EXAMPLES, "--soc", "ascend91b")
    assert result.status == 2
    assert "unknown SoC" in result.err


@pytest.mark.usefixtures("own_registry")
def test_an_operator_of_ones_own_from_cases_to_tiling(cli, tmp_path):
    plugin, cases = ("--plugin", EXAMPLES.parent / "own_operator.py"), tmp_path / "cases.csv"
    assert cli("cases", "GatedHalves", "-o", cases, "--max-elements", 1024, *plugin).status == 0
    report = cli("tiling", cases, "--soc", "ascend910b", "-k", "*_float32_one", "--format", "json", *plugin).json
    assert [case["tilings"][0]["fields"] for case in report["cases"]] == [{"rows": 1, "half": 1}]
