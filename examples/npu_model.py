"""Code as it is written for an Ascend NPU. It knows nothing of Cannery.

cannery npu python examples/npu_model.py
"""

import torch
from torch import nn

import torch_npu


class GatedBlock(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.gamma = nn.Parameter(torch.ones(width))
        self.up, self.down = nn.Linear(width, 4 * width), nn.Linear(2 * width, width)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        normed, _ = torch_npu.npu_rms_norm(x, self.gamma)
        return x + self.down(torch_npu.npu_swiglu(self.up(normed)))


torch.manual_seed(0)
block, x = GatedBlock(32).npu(), torch.randn(64, 32, device="npu")
optimiser, losses = torch.optim.Adam(block.parameters(), lr=0.01), []
for _ in range(50):
    optimiser.zero_grad()
    loss = nn.functional.mse_loss(block(x), x.flip(1))
    loss.backward()
    optimiser.step()
    losses.append(loss.item())
print(f"on {loss.device} ({torch.npu.get_device_name()}), the loss fell from {losses[0]:.2f} to {losses[-1]:.2f}")
