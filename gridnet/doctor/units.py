"""Figures as people read them."""

from rich.filesize import decimal


def duration(seconds: float | None) -> str:
    if seconds is None:
        return ""
    if seconds >= 1:
        return f"{seconds:.1f} s"
    return f"{seconds * 1000:.{2 if seconds < 0.001 else 1 if seconds < 0.01 else 0}f} ms"


def rate(bytes_per_second: float | None) -> str:
    return "not measured" if bytes_per_second is None else f"{decimal(round(bytes_per_second))}/s"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def some(names: list[str], limit: int) -> str:
    return ", ".join(names[:limit]) + f" and {len(names) - limit:,} more" * (len(names) > limit)
