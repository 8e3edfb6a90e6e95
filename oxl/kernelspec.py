"""Jupyter managers that start every kernel with `sys.executable`."""

from jupyter_client.kernelspec import KernelSpecManager
from jupyter_client.manager import AsyncKernelManager


class NativeKernelSpecManager(KernelSpecManager):
    """Searches no kernel directory, so `python3` resolves to this interpreter's ipykernel."""

    def _kernel_dirs_default(self) -> list[str]:
        return []


class NativeKernelManager(AsyncKernelManager):
    """The `kernel_manager_class` for papermill, which has no option for the kernelspec manager."""

    def _kernel_spec_manager_default(self) -> KernelSpecManager:
        return NativeKernelSpecManager()
