"""The exceptions flowodds raises on purpose. Each message is one line, fit to show a user."""


class FlowoddsError(Exception):
    """Base class of every deliberate failure."""


class InputError(FlowoddsError, ValueError):
    """A file or argument cannot be used. The message names the file, the place and the cause."""


class LimitError(InputError):
    """One candidate or task is past a documented size limit."""


class StorageError(FlowoddsError, OSError):
    """A file could not be written, as on a full disk.

    Attributes:
        result: when a race's journal failed, the standings with every outcome, stored or not.
    """

    result: object = None

    def __str__(self) -> str:
        return f"{self.filename}: {self.strerror}"


class ModelError(FlowoddsError, ValueError):
    """A model folder is missing, damaged or from a newer release."""


class DeviceError(FlowoddsError, RuntimeError):
    """The requested device cannot be used. The message gives the remedy."""


class MissingExtraError(FlowoddsError, ImportError):
    """A feature needs an optional dependency."""

    def __init__(self, feature: str, extra: str) -> None:
        super().__init__(feature, extra)
        self.feature, self.extra = feature, extra

    def __str__(self) -> str:
        from importlib.metadata import distributions

        # The plain edition would put the CPU wheel of onnxruntime over the GPU one.
        project = "./gpu" if any(distributions(name="flowodds-gpu")) else "."
        return (
            f"{self.feature} needs the '{self.extra}' extra: "
            f'run pip install "{project}[{self.extra}]" in a clone of flowodds'
        )
