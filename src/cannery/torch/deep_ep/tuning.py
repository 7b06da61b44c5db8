"""What callers pass around to tune a device and overlap its streams. Here none of it has any effect."""

from dataclasses import dataclass


@dataclass
class Config:
    """A device's share of cores, and its chunk sizes."""

    num_sms: int = 20
    num_max_nvl_chunked_send_tokens: int = 6
    num_max_nvl_chunked_recv_tokens: int = 256
    num_max_rdma_chunked_send_tokens: int = 6
    num_max_rdma_chunked_recv_tokens: int = 256

    def get_nvl_buffer_size_hint(self, hidden_bytes: int, num_ranks: int) -> int:
        """A `num_nvl_bytes` that will do."""
        return hidden_bytes

    def get_rdma_buffer_size_hint(self, hidden_bytes: int, num_ranks: int) -> int:
        """A `num_rdma_bytes` that will do."""
        return hidden_bytes


@dataclass
class EventOverlap:
    """The end of a call."""

    event: object = None
    extra_tensors: object = None

    def current_stream_wait(self) -> None:
        """Return at once: every call does its work on the current stream."""
