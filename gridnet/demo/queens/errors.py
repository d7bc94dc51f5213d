from gridnet.errors import GridnetError


class QueensError(GridnetError):
    """The board's size or the checkpoint is unusable, or numba is missing."""
