"""The package's own error types. Each message names the cause and, where there is one, a remedy."""


class DDMError(Exception):
    """A problem that the user can mend."""


class DataError(DDMError):
    """The data cannot be read, or does not suit the model."""


class ModelError(DDMError):
    """A model, model file, fit file or option is not valid."""


class OutputError(DDMError):
    """A result cannot be written."""


class DeviceError(DDMError):
    """The GPU or cluster that was asked for cannot be used."""
