import os
from datetime import timedelta
from unittest import mock

import numpy as np
import pytest
import torch
import torch.distributed as dist

import cannery
from cannery import AttrError, CanneryError, DTypeError, ShapeError, ops
from cannery.runtime import groups
from cannery.torch import register_group
from tests.catalog.collectives.test_notify_dispatch import ranks_for
from tests.support import assert_same, random_array
from tests.torch.ranks import DIED, assert_all_refused, started

SUM = {"reduction": "sum", "group": "hccl_world_group"}
ONES = np.ones((2, 3), np.float32)


@pytest.fixture(scope="module")
def ranks(tmp_path_factory):
    with started(3, tmp_path_factory.mktemp("ranks")) as ranks:
        ranks.run(name_the_world, "ep")
        yield ranks


def name_the_world(rank, name):
    register_group(name, dist.group.WORLD)


def run_own(rank, op, calls):
    return cannery.run(op, *calls[rank])


def call_own(rank, calls):
    x, attrs = calls[rank]
    return ops.hcom_all_reduce(x, **attrs)


def assert_in_step(ranks):
    calls = [(np.array([10**rank]), SUM) for rank in range(ranks.size)]
    assert [y.tolist() for y in ranks.run(call_own, calls)] == [[111]] * 3


def assert_as_in_one_process(ranks, op, calls):
    for actual, expected in zip(ranks.run(run_own, op, calls), cannery.run_ranks(op, calls), strict=True):
        assert actual.keys() == expected.keys()
        for name in expected:
            assert_same(actual[name], expected[name])


@pytest.mark.parametrize(
    ("shape", "dtype", "reduction"),
    [
        ((), "int64", "prod"),
        ((7, 11), "float16", "sum"),
        ((5,), "int16", "min"),
        ((2,), "float32", "max"),
        ((0, 3), "int8", "sum"),
        ((1_100_003,), "float32", "sum"),
    ],
)
def test_all_reduce_equals_run_ranks(ranks, shape, dtype, reduction):
    random = np.random.default_rng(0)
    calls = [
        ({"x": random_array(random, shape, dtype, special=True)}, SUM | {"reduction": reduction}) for _ in range(3)
    ]
    assert_as_in_one_process(ranks, "HcomAllReduce", calls)


@pytest.mark.parametrize("dtype", ["int32", "float16"])
def test_notify_dispatch_equals_run_ranks_with_an_idle_rank(ranks, dtype):
    calls = ranks_for([[1, 0, 2, 3, 0, 4], [0] * 6, [5, 6, 0, 0, 7, 1]], dtype, tokens=[5, 0, 9])
    assert_as_in_one_process(ranks, "NotifyDispatch", calls)


def reduce_in_every_way(rank):
    x = torch.tensor([1.0, 2.0]) * 10**rank
    ways = [ops.hcom_all_reduce, ops.hcom_all_reduce, torch.ops.cannery.hcom_all_reduce]
    return [way(x, **SUM).tolist() for way in ways]


def test_torch_tensors_repeats_and_custom_operators(ranks):
    assert ranks.run(reduce_in_every_way) == [[[111, 222]] * 3] * 3


def reduce_in_subgroups(rank):
    for members in ([0, 2], [1]):
        register_group("part", dist.new_group(members))
    return ops.hcom_all_reduce(np.array(10**rank), reduction="sum", group="part").item()


def test_a_name_means_the_subgroup_that_a_process_belongs_to(ranks):
    assert ranks.run(reduce_in_subgroups) == [101, 10, 101]


def reduce_in_a_destroyed_group(rank):
    group = dist.new_group()
    register_group("gone", group)
    dist.barrier()
    dist.destroy_process_group(group)
    return ops.hcom_all_reduce(ONES, reduction="sum", group="gone")


def test_an_unknown_or_destroyed_group_is_never_a_group_of_one(ranks):
    outcomes = ranks.attempt(call_own, [(ONES, SUM | {"group": "hccl_world_grup"})] * 3)
    assert_all_refused(outcomes, "register_group; did you mean 'hccl_world_group'?")
    assert_all_refused(ranks.attempt(reduce_in_a_destroyed_group), "group 'gone': the process group has been destroyed")
    assert_in_step(ranks)


def reduce_on_own_threads(rank):
    return cannery.run_ranks("HcomAllReduce", [({"x": np.array(rank)}, SUM | {"group": "any"})] * 2)[0]["y"].item()


def test_run_ranks_stays_in_its_process(ranks):
    assert ranks.run(reduce_on_own_threads) == [0, 2, 4]


def gather_text(rank):
    return groups.find_group("ep").all_gather("ab" * 1000 * rank)


def test_gathered_items_may_differ_in_length(ranks):
    assert ranks.run(gather_text) == [["", "ab" * 1000, "ab" * 2000]] * 3


@pytest.mark.parametrize(
    ("x", "attrs", "error", "message"),
    [
        (np.ones((3, 2), np.float32), {}, ShapeError, "disagree on shape"),
        (np.ones((0, 3), np.float32), {}, ShapeError, "disagree on shape"),
        (np.ones((2, 3), np.int32), {}, DTypeError, "disagree on dtype"),
        (ONES, {"group": "ep"}, AttrError, "disagree on group"),
        (ONES, {"reduction": "mean"}, CanneryError, "reduction is 'mean'"),
        (ONES, {"fusoin": 1}, CanneryError, "fusoin"),
        (np.ones((2, 3), np.float64), {}, CanneryError, "float64"),
        ([1.0], {}, CanneryError, "must be a NumPy array"),
    ],
)
def test_one_odd_rank_gives_all_an_error(ranks, x, attrs, error, message):
    outcomes = ranks.attempt(call_own, [(ONES, SUM), (x, SUM | attrs), (ONES, SUM)])
    assert_all_refused(outcomes, message)
    assert all(isinstance(outcome, error) for outcome in outcomes)
    assert_in_step(ranks)


@pytest.mark.parametrize(
    ("counts", "attrs", "message"),
    [
        ([1] * 6, {}, "disagree on sendCount"),
        ([1, -1, 1], {}, "tokenPerExpertData[1] is -1"),
        ([1] * 3, {"sendCount": 18}, "where sendCount is 18"),
        ([1] * 3, {"rank_id": 0}, "rank_id is 0, but this is rank 2"),
        ([1] * 4, {"rank_size": 4}, "rank_size is 4, but 3 took part"),
    ],
)
def test_one_odd_rank_stops_notify_dispatch(ranks, counts, attrs, message):
    calls = ranks_for([[1] * 3, [1] * 3, counts])
    calls[2][1].update(attrs)
    assert_all_refused(ranks.attempt(run_own, "NotifyDispatch", calls), message)
    assert_in_step(ranks)


def dispatch_to(rank, experts):
    group = {"group_ep": "ep", "ep_world_size": 3, "ep_rank_id": rank, "moe_expert_num": 3}
    return ops.moe_distribute_dispatch(np.ones((1, 2), np.float16), np.int32([[experts[rank]]]), **group)[3].item()


def test_bad_values_in_a_repeated_call_give_all_an_error(ranks):
    assert ranks.run(dispatch_to, [2, 2, 0]) == [1, 0, 2]
    assert_all_refused(ranks.attempt(dispatch_to, [2, 3, 0]), "expert_ids holds 3")
    assert_in_step(ranks)


def call_different_operators(rank):
    return (
        cannery.run("NotifyDispatch", *ranks_for([[1] * 3] * 3)[0]) if rank == 0 else ops.hcom_all_reduce(ONES, **SUM)
    )


def test_ranks_in_different_operators(ranks):
    assert_all_refused(ranks.attempt(call_different_operators), "disagree on the call")
    assert_in_step(ranks)


def reduce_compiled(rank, dtypes, is_direct):
    function = torch.ops.cannery.hcom_all_reduce if is_direct else ops.hcom_all_reduce
    reduce = torch.compile(lambda x: function(x, **SUM), backend="eager", fullgraph=True)
    try:
        return reduce(torch.ones(2, dtype=dtypes[rank])).tolist()
    except (CanneryError, torch._dynamo.exc.TorchDynamoException) as error:
        return str(error)


@pytest.mark.parametrize("is_direct", [False, True])
def test_a_refusal_while_compiling_reaches_the_others(ranks, is_direct):
    for message in ranks.run(reduce_compiled, [torch.float32, torch.float64, torch.float32], is_direct):
        assert "x is float64" in message
    assert ranks.run(reduce_compiled, [torch.float32] * 3, is_direct) == [[3, 3]] * 3


def reduce_with_a_late_rank(rank):
    group = dist.new_group()
    register_group("hasty", group)
    dist.barrier()
    group.set_timeout(timedelta(seconds=0.5))
    if rank == 1:
        dist.barrier()  # which the others reach only once they have given up
    with pytest.raises(CanneryError, match="did not join within the group's timeout"):
        ops.hcom_all_reduce(ONES, reduction="sum", group="hasty")
    if rank != 1:
        dist.barrier()
    return ops.hcom_all_reduce(ONES, reduction="sum", group="hasty")


def test_after_a_timeout_the_group_gives_only_errors(ranks):
    assert_all_refused(ranks.attempt(reduce_with_a_late_rank), "an earlier call failed midway")
    assert_in_step(ranks)


def reduce_with_a_dying_rank(rank):
    if rank == 1:
        os._exit(1)
    return ops.hcom_all_reduce(ONES, **SUM)


def test_a_rank_that_dies_gives_the_others_an_error(tmp_path):
    with started(3, tmp_path) as ranks:
        assert_in_step(ranks)
        first, second, third = ranks.attempt(reduce_with_a_dying_rank)
    assert second is DIED
    assert_all_refused([first, third], "HcomAllReduce: a rank has died")


def test_one_process_is_alone_in_any_group(tmp_path):
    assert_same(ops.hcom_all_reduce(ONES, reduction="sum", group="any"), ONES)
    with started(1, tmp_path) as ranks:
        for name in ("any", "hccl_world_group"):
            assert_same(ranks.run(call_own, [(ONES, SUM | {"group": name})])[0], ONES)


def reduce_as_before_the_import(rank):
    with mock.patch.object(groups, "_find_processes", groups._require_one_process):
        return ops.hcom_all_reduce(ONES, **SUM)


def test_several_ranks_without_cannery_torch_are_not_taken_for_one(ranks):
    assert_all_refused(ranks.attempt(reduce_as_before_the_import), "import cannery.torch")


def notify_alone(rank, name, is_imported):
    ((inputs, attrs),) = ranks_for([[rank, 2]], tokens=[7])
    finder = groups._find_processes if is_imported else groups._require_one_process
    with mock.patch.object(groups, "_find_processes", finder):
        return cannery.run("NotifyDispatch", inputs, attrs | {"comm_group": name})["recvData"].tolist()


@pytest.mark.parametrize(("name", "is_imported"), [("hccl_world_group", False), ("own", False), ("own", True)])
def test_a_rank_size_of_one_needs_no_group(ranks, name, is_imported):
    assert ranks.run(notify_alone, name, is_imported) == [[rank, 0, 7, 2, rank, 7] for rank in range(3)]


def test_a_rank_size_of_one_must_fit_a_group_that_is_known(ranks):
    assert_all_refused(ranks.attempt(notify_alone, "ep", True), "rank_size is 1, but 3 took part")
    assert_in_step(ranks)


@pytest.mark.parametrize(("name", "message"), [("", "the name must be"), ("ep", "must be a ProcessGroup")])
def test_register_group_checks_its_arguments(name, message):
    with pytest.raises(CanneryError, match=f"register_group: .*{message}"):
        register_group(name, None)
