"""The sizes past which a recording is refused, before any memory is spent on it."""

from hvdc_jax.errors import require

MAX_FILE_BYTES = 4 * 2**30
MAX_CHANNELS = 20_000
MAX_VALUES = 500_000_000


def check_bytes(size: int) -> None:
    """Refuses a file, or the contents of a compressed one, past the limit."""
    require(
        size <= MAX_FILE_BYTES,
        f"it holds {size / 2**30:.1f} GiB, and the limit is {MAX_FILE_BYTES // 2**30} GiB. Export a part.",
    )


def check_size(samples: int, channels: int) -> None:
    """Refuses a recording with too many channels or values."""
    require(channels <= MAX_CHANNELS, f"it has {channels:,} channels, and the limit is {MAX_CHANNELS:,}.")
    require(
        samples * channels <= MAX_VALUES,
        f"it has {samples:,} samples of {channels:,} channels, and the limit is {MAX_VALUES:,} values. Export a part.",
    )
