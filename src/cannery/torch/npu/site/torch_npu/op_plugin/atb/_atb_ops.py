"""vllm-ascend's worker imports this."""


def _register_atb_extensions() -> None:
    """The real one loads the ATB library. Here its functions are registered from the start."""
