"""The "npu" device: torch's PrivateUse1 backend, whose memory is the host's and whose kernels are the CPU's."""
