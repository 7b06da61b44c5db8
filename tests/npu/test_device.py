"""The "npu" device against the CPU."""

import copy
import gc
import io
import pickle
import threading
from multiprocessing.reduction import ForkingPickler

import pytest
import torch
from torch import nn
from torch.nn import functional
from torch.utils.checkpoint import checkpoint

import cannery
from tests.npu.comparing import same


@pytest.mark.parametrize(
    "compute",
    [
        lambda x: x + 1.5,
        lambda x: x.int() & 15,
        lambda x: 3 % (x.long().abs() + 1),
        lambda x: torch.where(x > 0, x, 0),
        lambda x: x.t()[1:, ::2].exp(),
        lambda x: x[torch.tensor([2, 0])],
        lambda x: x[x > 0],
        lambda x: x.view(torch.int16).sum(0),
        lambda x: x.to(torch.float8_e4m3fn).float(),
        lambda x: x[:0].sum(0),
        lambda x: torch.cat([x, x]).sort(0).values,
        lambda x: torch.complex(x, x * 2).conj() @ torch.complex(x, x).T,
        lambda x: torch.complex(x, x * 2).conj().imag.clone(),
        lambda x: functional.conv1d(x[None], x[None]),
        lambda x: functional.group_norm(x[None], 2),
        lambda x: functional.scaled_dot_product_attention(*[x[None, None]] * 3, is_causal=True),
        lambda x: x.new_ones(2).unfold(0, 1, 1) * torch.tensor(2.0),
        lambda x: x.clone().t_().mul_(2).unsqueeze_(0),
    ],
)
@pytest.mark.parametrize("device", ["npu", "npu:2"])
def test_an_operator_gives_the_cpus_bytes(compute, device):
    x = torch.randn(4, 6) * 5
    result = compute(x.to(device))
    same(result, compute(x))
    assert result.device == torch.empty(0, device=device).device


def test_dtypes_that_only_accelerators_have_kernels_for():
    counts = torch.histc(torch.tensor([0, 1, 1, 3], dtype=torch.int32).npu(), 4, 0, 3)
    same(counts, torch.tensor([1, 2, 0, 1], dtype=torch.int32))
    x = torch.rand(1, 2, 2, 2).half()
    same(functional.avg_pool3d(x.npu(), 2), functional.avg_pool3d(x.float(), 2).half())


@pytest.mark.parametrize(
    "mix",
    [
        lambda x: x + torch.ones(3),
        lambda x: x + torch.ones(3, device="npu:1"),
        lambda x: torch.cat([torch.ones(3), x]),
        lambda x: torch.ones(3)[x.long()],
        lambda x: torch.add(x, x, out=torch.empty(3)),
        lambda x: torch.tensor(1.0).add_(x[0]),
        lambda x: functional.embedding(torch.tensor([0]), x[None]),
        lambda x: cannery.ops.add(x, torch.ones(3)),
    ],
)
def test_mixing_devices_raises(mix):
    with pytest.raises(RuntimeError, match="same device"):
        mix(torch.ones(3).npu())


def test_numpy_and_absent_devices_are_refused():
    with pytest.raises(TypeError, match="npu:0"):
        torch.ones(1).npu().numpy()
    with pytest.raises(RuntimeError, match="Invalid device ID 4"):
        torch.ones(1, device="npu:4")


def test_a_bare_name_means_the_current_device():
    with torch.npu.device(2):
        x = torch.ones(2)
        made = [x.npu(), x.to("npu"), x.to(device="npu"), torch.tensor([1], device="npu"), torch.ones(1, device="npu")]
        made += [nn.Linear(1, 1).to("npu").weight, torch.ones_like(x, device="npu")]
        assert torch.accelerator.current_device_index() == 2
    assert {each.device for each in made} == {torch.device("npu:2")}
    assert torch.npu.current_device() == 0


def test_views_follow_a_tensor_that_grows():
    x = torch.arange(4.0).npu()
    view = x[1:3]
    torch.arange(100.0, out=x.resize_(0))
    view += 1000
    same(x[:4], torch.tensor([0.0, 1001, 1002, 3]))
    x.resize_(1000)[:100].neg_()
    same(view, torch.tensor([-1001.0, -1002]))


def test_a_storage_that_shrank_is_not_read():
    x = torch.ones(1000, device="npu")
    x.untyped_storage().resize_(0)
    with pytest.raises(RuntimeError, match="out of bounds"):
        x.sum()
    x.untyped_storage().resize_(4000)
    assert x.fill_(2).sum().item() == 2000


def test_storages_pinned_memory_and_dlpack():
    storage = torch.UntypedStorage(8, device="npu:1").fill_(1)
    assert (storage.device, storage.clone().tolist()) == (torch.device("npu:1"), [1] * 8)
    same(torch.ones(2, pin_memory=True).pin_memory().to("npu", non_blocking=True), torch.ones(2))
    assert [each.is_pinned() for each in (torch.tensor([1], pin_memory=True)[0], torch.ones(1))] == [True, False]
    with torch.device("npu"):
        same(torch.zeros(1), torch.zeros(1, device="cpu"))
    same(torch.from_dlpack(torch.ones(2).npu()) + 1, torch.full((2,), 2.0))


def test_memory_counters_count_real_bytes():
    gc.collect()
    before, other = torch.npu.memory_allocated(3), torch.npu.memory_allocated(0)
    torch.npu.reset_peak_memory_stats(3)
    x = torch.ones(1000).to("npu:3")
    view = (x + x)[10:]
    assert torch.npu.memory_allocated(3) - before == 8000
    del x
    assert torch.accelerator.memory_allocated(3) - before == 4000
    del view
    assert (torch.npu.memory_allocated(3), torch.npu.max_memory_allocated(3)) == (before, before + 8000)
    assert torch.npu.memory_allocated(0) == other
    assert torch.npu.mem_get_info(3) == ((64 << 30) - before, 64 << 30)


class Tied(nn.Module):
    def __init__(self):
        super().__init__()
        self.embedding, self.recurrent, self.head = nn.Embedding(7, 8), nn.LSTM(8, 8), nn.Linear(8, 7)
        self.norm, self.head.weight = nn.BatchNorm1d(8), self.embedding.weight

    def forward(self, tokens):
        return self.head(self.norm(self.recurrent(self.embedding(tokens))[0]))


@pytest.mark.parametrize("options", [{}, {"foreach": False}, {"fused": True}])
@pytest.mark.parametrize("device", ["npu", "npu:1"])
def test_training_with_tied_weights_follows_the_cpu(options, device):
    models, tokens = [Tied()], torch.tensor([1, 5, 2, 2])
    models.append(copy.deepcopy(models[0]).to(device))
    for model in models:
        optimiser, given = torch.optim.AdamW(model.parameters(), **options), tokens.to(model.head.bias.device)
        for _ in range(3):
            optimiser.zero_grad()
            functional.cross_entropy(model(given), given).backward()
            nn.utils.clip_grad_norm_(model.parameters(), 0.5)
            optimiser.step()
    assert models[1].head.weight is models[1].embedding.weight
    torch.testing.assert_close(models[1].state_dict(), models[0].state_dict(), check_device=False)


def test_a_gradient_that_is_known_to_be_zero():
    x = torch.ones(2).npu().requires_grad_()
    x.sgn().sum().backward()
    same(x.grad, torch.zeros(2))


def test_backward_works_in_another_thread():
    x = torch.ones(2, device="npu:1", requires_grad=True)
    thread = threading.Thread(target=lambda: (x * x + x.to("npu:2").to("npu:1")).sum().backward())
    thread.start()
    thread.join()
    same(x.grad, torch.full((2,), 3.0))


def test_autocast_and_the_scaler():
    layer, x, scaler = nn.Linear(4, 4).npu(), torch.randn(2, 4).npu(), torch.npu.amp.GradScaler(init_scale=4.0)
    with torch.autocast("npu", torch.bfloat16):
        y = layer(x)
        assert [each.dtype for each in (y, y.softmax(0), y + y, torch.ones(2, 2) @ torch.ones(2, 2))] == [
            *(torch.bfloat16, torch.float32) * 2
        ]
    optimiser, before = torch.optim.SGD(layer.parameters(), lr=1), layer.bias.detach().cpu()
    scaler.scale(y.sum()).backward()
    scaler.step(optimiser)
    scaler.update()
    same(layer.bias.detach(), before - 2)


def test_each_device_draws_from_its_own_generator():
    torch.manual_seed(5)
    first, state = torch.rand(3, device="npu"), torch.npu.get_rng_state()
    dropped = functional.dropout(torch.ones(50).npu())
    same(first, torch.rand(3))
    torch.npu.set_rng_state(state)
    same(functional.dropout(torch.ones(50).npu()), dropped.cpu())
    assert set(dropped.tolist()) == {0, 2}
    generator = torch.Generator(device="npu").manual_seed(5)
    assert isinstance(generator, torch.Generator)
    assert pickle.loads(pickle.dumps(generator)).device == torch.device("npu:0")
    same(torch.rand(3, device="npu", generator=generator), first.cpu())
    with pytest.raises(RuntimeError, match="'npu' device type for generator"):
        torch.rand(3, device="npu", generator=torch.Generator())


def test_saving_and_loading_keeps_devices_and_sharing():
    x, file = torch.arange(6.0).to("npu:1"), io.BytesIO()
    torch.save({"x": x, "part": x[2:]}, file)
    for loaded in (torch.load(io.BytesIO(file.getvalue())), copy.deepcopy({"x": x, "part": x[2:]})):
        loaded["part"].zero_()
        assert loaded["x"].device == x.device
        same(loaded["x"], torch.tensor([0.0, 1, 0, 0, 0, 0]))
    assert torch.load(io.BytesIO(file.getvalue()), map_location="cpu")["part"].tolist() == [2, 3, 4, 5]
    same(pickle.loads(pickle.dumps(x)), torch.arange(6.0))


def test_streams_and_events():
    stream, (start, end) = torch.npu.Stream("npu:1"), (torch.npu.Event(enable_timing=True) for _ in range(2))
    start.record()
    with torch.npu.stream(stream):
        assert (torch.npu.current_stream(), torch.npu.current_device()) == (stream, 1)
        stream.record_event(end)
    torch.npu.current_stream().wait_stream(stream)
    assert torch.npu.current_stream() == torch.npu.default_stream(0) != stream
    assert start.elapsed_time(end) >= 0


def test_randn_draws_integers_by_casting():
    torch.manual_seed(1)
    floats = torch.randn(50, device="npu")
    torch.manual_seed(1)
    assert torch.randn(50, dtype=torch.int32, device="npu").equal(floats.int())


def test_the_gradient_of_repeat_interleave_is_rounded_once():
    x = torch.ones(2, dtype=torch.bfloat16, device="npu", requires_grad=True)
    x.repeat_interleave(torch.tensor([512, 3], device="npu")).sum().backward()
    assert x.grad.tolist() == [512, 3]


@pytest.mark.parametrize("is_reentrant", [True, False])
def test_a_checkpoint_draws_the_same_dropout_again(is_reentrant):
    x = torch.ones(64, device="npu:1", requires_grad=True)
    y = checkpoint(lambda x: functional.dropout(x) * x, x, use_reentrant=is_reentrant)
    y.sum().backward()
    assert x.grad.equal(2 * y)


@pytest.mark.parametrize(
    "overwrite",
    [
        lambda x: torch._foreach_mul_([x], 2.0),
        lambda x: torch.ops.npu.npu_scatter_nd_update_(x, torch.tensor([[0]]).npu(), torch.zeros(1, 2).npu()),
    ],
)
def test_a_stale_gradient_is_refused(overwrite):
    y = torch.ones(2, 2, device="npu", requires_grad=True).exp()
    overwrite(y.detach())
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        y.sum().backward()


def test_the_engine_may_be_called_directly_as_pipelines_do():
    x = torch.ones((), device="npu:1", requires_grad=True)
    torch.autograd.Variable._execution_engine.run_backward((x * 3,), (x.detach(),), False, False, (), True, True)
    assert x.grad.item() == 3


def test_a_tensor_that_is_sent_to_a_process_shares_its_memory():
    x = torch.zeros(3, device="npu:1")
    received = pickle.loads(ForkingPickler.dumps(x[1:]))
    received += 1
    assert (received.device, x.tolist()) == (x.device, [0, 1, 1])


def test_tensor_types():
    x = torch.npu.FloatTensor([1, 2])
    same(x.type(torch.npu.IntTensor), torch.tensor([1, 2], dtype=torch.int32))
    assert [isinstance(each, torch.npu.FloatTensor) for each in (x, x.half(), x.cpu())] == [True, False, False]


def test_autocast_lowers_recurrent_layers_and_respects_a_given_dtype():
    x, layer = torch.ones(2, 2).npu(), nn.LSTM(2, 2).npu()
    with torch.npu.amp.autocast():
        assert layer(x @ x)[0].dtype is (x @ x).norm(dtype=torch.float16).dtype is torch.float16


def test_an_encoder_with_padding_needs_no_nested_tensors():
    encoder = nn.TransformerEncoder(nn.TransformerEncoderLayer(4, 2, 4, batch_first=True), 1).eval()
    x, padding = torch.randn(1, 3, 4), torch.tensor([[False, False, True]])
    with torch.no_grad():
        expected = encoder(x[:, :2])
        torch.testing.assert_close(encoder.npu()(x.npu(), src_key_padding_mask=padding.npu())[:, :2].cpu(), expected)


def test_what_torch_would_ask_of_a_native_device():
    assert torch.ones(1).new_zeros(2, pin_memory=True).tolist() == [0, 0]
    assert torch.ones(1).untyped_storage().npu(1).device == torch.device("npu:1")
    assert pickle.loads(pickle.dumps(torch.zeros)) is torch.zeros
    assert torch.Generator("npu:1").clone_state().device == torch.device("npu:1")
    torch._C._accelerator_emptyHostCache()
    with pytest.raises(NotImplementedError, match="get_device_capability"):
        torch.accelerator.get_device_capability()
