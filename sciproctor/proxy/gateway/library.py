"""Loading LiteLLM, which takes seconds, set up so that it contacts nothing but the run's provider."""

import importlib
import logging
import os
import warnings
from functools import cache
from typing import Any

_ENVIRONMENT = {
    "LITELLM_MODE": "PRODUCTION",  # any other mode reads the nearest .env file
    "LITELLM_OFFLINE_MODE": "True",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "True",
}
_ITS_OWN_WARNINGS = r".*(`ReadOnly` qualifier|attribute on the instance is deprecated)|Pydantic serializer"


def litellm() -> Any:
    """The module. Nothing set here depends on the model, so gateways can share a process."""
    # LiteLLM silences these once, on import. Made errors later, they would read as a lost connection.
    warnings.filterwarnings("ignore", message=_ITS_OWN_WARNINGS)
    return _load()


@cache
def _load() -> Any:
    os.environ.update(_ENVIRONMENT)
    module: Any = importlib.import_module("litellm")  # by name, which spares the type checker minutes

    module.telemetry = False
    module.suppress_debug_info = True
    module.disable_hf_tokenizer_download = True
    # Its aiohttp sessions are cached for the whole process and never closed.
    module.disable_aiohttp_transport = True
    # Its messages can quote a key, and every fault is logged by the gateway.
    for name in ("LiteLLM", "LiteLLM Proxy", "LiteLLM Router"):
        logging.getLogger(name).disabled = True
    return module
