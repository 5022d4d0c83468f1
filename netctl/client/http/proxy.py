"""Which proxy, if any, stands between us and the API server.

aiohttp's own choice is not used: it knows no CIDRs, proxies loopback, and looks in a thread for
each request.
"""

from collections.abc import Mapping
from ipaddress import ip_address, ip_network
from urllib.parse import urlsplit

from netctl.base.errors import ConfigError
from netctl.client.auth.identity import Config, is_http_url


def proxy_for(config: Config, environ: Mapping[str, str]) -> str | None:
    """Return the configured proxy, else the environment's unless the server is exempt from it."""
    source, proxy = "proxy-url", config.proxy_url
    if not proxy:
        url = urlsplit(config.server)
        host, port = url.hostname or "", url.port or (443 if url.scheme == "https" else 80)
        source = f"{url.scheme.upper()}_PROXY"
        proxy = _variable(environ, source)
        exempt = _variable(environ, "NO_PROXY").lower().replace(",", " ").split()
        if not proxy or is_loopback(host) or any(_covers(e, host, port) for e in exempt):
            return None
    proxy = proxy if "://" in proxy else f"http://{proxy}"
    if not is_http_url(proxy):
        # Not quoted: it may hold a password.
        raise ConfigError(f"{source} must be an http or https URL (SOCKS is not supported)")
    return proxy


def is_loopback(host: str) -> bool:
    """Say whether a host name or address means this machine."""
    return host == "localhost" or _within(host, "127.0.0.0/8") or _within(host, "::1")


def _variable(environ: Mapping[str, str], name: str) -> str:
    return (environ.get(name) or environ.get(name.lower()) or "").strip()


def _within(host: str, network: str) -> bool:
    try:
        return ip_address(host) in ip_network(network, strict=False)
    except ValueError:
        return False


def _covers(entry: str, host: str, port: int) -> bool:
    if entry == "*" or _within(host, entry):
        return True
    name = entry.removesuffix(f":{port}").strip("[]").removeprefix("*")
    if name.startswith("."):
        return host.endswith(name)
    return host == name or host.endswith(f".{name}") or _within(host, name)
