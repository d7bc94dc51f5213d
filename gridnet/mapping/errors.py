from gridnet.errors import GridnetError


class MappingError(GridnetError):
    """A task, its cost model or a group is unusable."""
