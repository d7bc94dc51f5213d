"""Bounds on a figure, and how figures are written."""

from dataclasses import dataclass


def rounded(figure):
    """Three significant digits, or all those before the point."""
    return f"{figure:,.0f}" if figure >= 100 else f"{figure:.3g}"


@dataclass(frozen=True)
class AtLeast:
    bound: float

    def holds_for(self, figure):
        return figure >= self.bound

    def __str__(self):
        return f"≥ {rounded(self.bound)}"


@dataclass(frozen=True)
class AtMost:
    bound: float

    def holds_for(self, figure):
        return figure <= self.bound

    def __str__(self):
        return f"≤ {rounded(self.bound)}"


def markdown_table(heading, lines):
    """Padded, so that it reads as well in a terminal."""
    widths = [max(map(len, column)) for column in zip(heading, *lines, strict=True)]
    rule = ["-" * width for width in widths]
    return "\n".join(f"| {' | '.join(map(str.ljust, line, widths))} |" for line in [heading, rule, *lines])
