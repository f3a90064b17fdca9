"""onnxruntime's WebGPU plug-in, which reaches a GPU of any maker through Metal, Direct3D or Vulkan."""

from __future__ import annotations

import threading
from pathlib import Path
from typing import Any

from flowodds.errors import DeviceError, MissingExtraError

PROVIDER = "WebGpuExecutionProvider"
# The plug-in crashes if two threads use it at once, even with sessions of their own.
LOCK = threading.RLock()
_REMEDY = "update the graphics driver; Linux also needs Vulkan (libvulkan.so.1)"


class Guarded:
    """A value on the GPU, which is read and freed under the lock."""

    def __init__(self, held: Any) -> None:
        self.held, self._lock = held, LOCK

    def numpy(self) -> Any:
        with self._lock:
            return self.held.numpy()

    def __del__(self) -> None:
        with self._lock:
            del self.held


def open_session(runtime: Any, file: Path, options: Any) -> Any:
    """Call it under the lock."""
    try:
        import onnxruntime_ep_webgpu as plugin
    except ImportError:
        raise MissingExtraError("Device 'webgpu'", "webgpu") from None
    try:
        adapters = _adapters(runtime, plugin.get_library_path())
        if adapters:
            options.add_provider_for_devices(adapters[:1], {})
            session = runtime.InferenceSession(str(file), options, enable_fallback=0)
            if PROVIDER in session.get_providers():
                return session
        cause = f"the plug-in found no GPU: {_REMEDY}"
    except Exception as error:  # onnxruntime's exceptions share no base class
        said = " ".join(str(error).split())[:200]
        cause = f"the plug-in did not load ({said}): upgrade onnxruntime, or {_REMEDY}"
    raise DeviceError(f"device 'webgpu' cannot be used, because {cause}")


def _adapters(runtime: Any, library: str) -> list[Any]:
    def registered() -> list[Any]:
        return [adapter for adapter in runtime.get_ep_devices() if adapter.ep_name == PROVIDER]

    # The host, or an earlier scorer, may have registered it; a second time is an error.
    if not registered():
        runtime.register_execution_provider_library("flowodds-webgpu", library)
        if not registered():
            runtime.unregister_execution_provider_library("flowodds-webgpu")
    return registered()
