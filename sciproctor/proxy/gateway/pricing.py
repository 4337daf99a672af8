"""The cost of a call, in US dollars. A cost that is not known is None, never zero."""

from sciproctor.core.agent import Prices
from sciproctor.proxy.gateway.library import litellm
from sciproctor.proxy.gateway.traits import Route
from sciproctor.proxy.gateway.wires.common import Json
from sciproctor.record.events import Usage

_TOKENS_PER_PRICE = 1_000_000


def cost_of(usage: Usage, reported: Json, prices: Prices | None, route: Route) -> float | None:
    """At the user's prices; else as billed in `reported`, the provider's own usage; else by the catalogue."""
    if not (usage.prompt or usage.output):
        return None  # the server reports no tokens
    if prices:
        read = prices.input if prices.cache_read is None else prices.cache_read
        write = prices.input if prices.cache_write is None else prices.cache_write
        prompt = usage.input * prices.input + usage.cache_read * read + usage.cache_write * write
        return (prompt + usage.output * prices.output) / _TOKENS_PER_PRICE
    if route.provider == "openrouter" and reported.get("cost"):
        # With the user's own key at the provider, OpenRouter's figure is only its fee.
        details = reported.get("cost_details") or {}
        at_provider = details.get("upstream_inference_cost") if reported.get("is_byok") else None
        return float(reported["cost"] + (at_provider or 0))
    return _listed_cost(usage, reported, route) if route.entry.get("input_cost_per_token") else None


def _listed_cost(usage: Usage, reported: Json, route: Route) -> float | None:
    library = litellm()
    lifetimes = (reported.get("prompt_tokens_details") or {}).get("cache_creation_token_details")
    counts = library.Usage(
        prompt_tokens=usage.prompt,
        completion_tokens=usage.output,
        total_tokens=usage.prompt + usage.output,
        prompt_tokens_details={
            "cached_tokens": usage.cache_read,
            "cache_creation_tokens": usage.cache_write,
            "cache_creation_token_details": reported.get("cache_creation") or lifetimes,
        },
    )
    try:
        costs = library.cost_per_token(route.name, custom_llm_provider=route.provider, usage_object=counts)
    except Exception:  # a reply that is paid for must not be lost for want of a price
        return None
    return float(sum(costs))
