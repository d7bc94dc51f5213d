"""Why a router didn't answer, from the attempts that were made at it."""

from collections.abc import Sequence
from contextlib import suppress

from gridnet.address import Attempt, Endpoint, Outcome
from gridnet.doctor.reports import FORBIDDEN, MUTE, RouterCheck
from gridnet.doctor.trials import most_telling
from gridnet.errors import ConnectError
from gridnet.transport.proxy import Proxy, proxy_for

_ANSWERS = (Outcome.WRONG_VERSION, Outcome.WRONG_KEY, Outcome.WRONG_NODE)
_PROXY_REMEDY = "see whether the proxy runs, and correct or unset https_proxy"


def note_failure(check: RouterCheck, attempts: Sequence[Attempt], *, connected: bool = False) -> None:
    """What a proxy does says nothing about the router, unless an answer came through it."""
    proxy = _proxy_to(check)
    proxied = [each for each in attempts if each.outcome not in _ANSWERS and _involves(each, proxy)]
    if own := [each for each in attempts if each not in proxied]:
        telling = most_telling(own)
        check.outcome, check.detail = telling.outcome, telling.detail
    else:
        check.outcome, check.detail = Outcome.UNREACHABLE, FORBIDDEN
    if connected and check.outcome is Outcome.TIMED_OUT:
        check.detail = MUTE
    elif proxied and check.outcome not in _ANSWERS:
        check.proxy_failure = _explain(most_telling(proxied), proxy)


def _proxy_to(check: RouterCheck) -> Proxy | None:
    if check.named and "://" not in check.address:
        with suppress(ConnectError):
            return proxy_for(Endpoint.parse(check.address))
    return None


def _involves(attempt: Attempt, proxy: Proxy | None) -> bool:
    if not proxy:
        return attempt.outcome is Outcome.NOT_TRIED  # only an unusable proxy is skipped
    return attempt.target == str(proxy.endpoint) or attempt.target.endswith(repr(proxy))


def _explain(attempt: Attempt, proxy: Proxy | None) -> str:
    """The cause and, after a semicolon, the remedy. Never the proxy's URL, which may hold a password."""
    if not proxy:
        return attempt.detail.replace(": ", "; ", 1)
    if attempt.detail.startswith("the proxy"):
        return attempt.detail
    if attempt.outcome is Outcome.TIMED_OUT:
        return f"nothing comes back through the {proxy!r}; {_PROXY_REMEDY}"
    return f"the {proxy!r} can't be used ({attempt.detail}); {_PROXY_REMEDY}"
