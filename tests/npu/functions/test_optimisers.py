import pytest
import torch


@pytest.mark.parametrize("maximize", [False, True])
def test_apply_adam_w_follows_torch(maximize):
    import torch_npu

    parameter = torch.randn(40, requires_grad=True)
    optimiser = torch.optim.AdamW([parameter], 0.1, (0.9, 0.99), 1e-3, 0.2, maximize=maximize)
    state = parameter.detach().npu(), torch.zeros(40).npu(), torch.zeros(40).npu()
    for step in range(3):
        parameter.grad = torch.randn(40)
        optimiser.step()
        settings = 0.9**step, 0.99**step, 0.1, 0.2, 0.9, 0.99, 1e-3
        torch_npu.npu_apply_adam_w(*settings, parameter.grad.npu(), None, False, maximize, out=state)
    torch.testing.assert_close(state[0].cpu(), parameter.detach())
