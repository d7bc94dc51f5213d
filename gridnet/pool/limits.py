"""How much a nameserver takes on. Each limit is far above real use; docs/pools.md lists them."""

POOLS = 1000
MEMBERS = 20_000  # in one pool
NAME_LENGTH = 256  # of a pool, a site, an election, a signal, a key or an attribute, and of its value
ATTRIBUTES = 32  # of one member
MEMBER_BYTES = 4096  # its name, site and attributes together
ELECTIONS = 4096  # in one pool
REGISTRY_KEYS = 65_536
REGISTRY_BYTES = 8 * 2**20
VALUE_BYTES = 64 * 2**10
STATE_BYTES = 15 * 2**20  # of one pool, as sent to a newcomer
SHORTEST_TIMEOUT = 0.5
LONGEST_TIMEOUT = 3600.0
MESSAGE_BYTES = 16 * 2**30  # between members
