"""Every error that a user can cause."""


class DaswatchError(Exception):
    """Base of the errors below. The message names the cause and, where there is one, the way out."""


class UsageError(DaswatchError, ValueError):
    """An option or argument is missing or makes no sense."""


class SiteError(UsageError):
    """A site file has a mistake."""


class InputError(DaswatchError, ValueError):
    """A file or array cannot be used as a recording."""


class MissingOptionError(InputError, UsageError):
    """A file does not say something that an option must then say, such as its sample rate."""


class NotARecordingError(InputError):
    """A file is some other table. In a folder of recordings it is passed over."""


class NotWaveformsError(InputError):
    """An array holds spectra, temperatures or some other product that is no waveform."""


class UnevenAxisError(InputError):
    """A file's times or distances do not rise in even steps."""


class NotExaminedError(InputError):
    """The data was read, but is too short, too slow or too dead for the model to judge."""


class ModelError(DaswatchError):
    """A model folder, or a detector's saved state, cannot be used."""


class DivergedError(DaswatchError):
    """Training ran away to infinity."""


class OutputError(DaswatchError):
    """A result could not be written."""


class StoreError(OutputError):
    """An alarm store cannot be opened, read or written."""


class StoreDamagedError(StoreError):
    """Part of an alarm store cannot be read, or the file has gone."""


class StoreFullError(StoreError):
    """The disk of an alarm store has no room."""


class StoreRefusedError(StoreError):
    """A file is no alarm store that this release may use, and must be left as it is."""


class ConflictError(UsageError):
    """An action does not fit an alarm as it now is."""


class DaswatchWarning(UserWarning):
    """Part of the input was skipped, and the rest was used."""
