"""The urllib3 client for every outgoing HTTP request but those that influxdb-client and Apprise make."""

from importlib.metadata import version
from urllib.parse import unquote, urlsplit
from urllib.request import getproxies, proxy_bypass

import urllib3
from urllib3.util import parse_url


def create_http_client(url: str, timeout_s: float, use_proxy: bool = True) -> urllib3.PoolManager:
    """Return a client for `url` that neither retries nor follows redirects, unless a request passes `retries`.

    With `use_proxy` it honours `https_proxy`, `http_proxy` and `no_proxy`, which urllib3 itself ignores.
    """
    target, headers = urlsplit(url), {"User-Agent": f"headland/{version('headland')}"}
    proxy = getproxies().get(target.scheme) if use_proxy and not proxy_bypass(target.netloc) else None
    if not proxy:
        return urllib3.PoolManager(headers=headers, timeout=timeout_s, retries=False)
    proxy_url = parse_url(proxy if "://" in proxy else f"http://{proxy}")
    proxy_headers = urllib3.make_headers(proxy_basic_auth=proxy_url.auth and unquote(proxy_url.auth))
    return urllib3.ProxyManager(
        proxy_url.url, headers=headers, proxy_headers=proxy_headers, timeout=timeout_s, retries=False
    )
