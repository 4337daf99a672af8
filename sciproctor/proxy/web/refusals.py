"""The rules by which the filter refuses, and the status that each answers with."""

from typing import Literal

Rule = Literal[
    "no-web",
    "bad-request",
    "method",
    "request-body",
    "credentials",
    "url-length",
    "encoded-blob",
    "task-text",
    "address",
    "blocked-site",
    "blocked-identifier",
    "blocked-document",
    "blocked-content",
    "data-site",
    "data-path",
    "data-file",
    "data-table",
    "media-type",
    "too-large",
    "unreadable",
    "origin-failed",
    "timeout",
    "filter-failed",
]

_STATUS: dict[Rule, int] = {
    "bad-request": 400,
    "method": 405,
    "url-length": 414,
    "blocked-identifier": 451,
    "blocked-document": 451,
    "blocked-content": 451,
    "origin-failed": 502,
    "filter-failed": 503,
    "timeout": 504,
}


class Refusal(Exception):
    """Why something is not delivered. The agent reads `reason`; only the operator reads `evidence`."""

    def __init__(self, rule: Rule, reason: str, evidence: str = "") -> None:
        super().__init__(rule, reason, evidence)
        self.rule = rule
        self.reason = reason
        self.evidence = evidence

    @property
    def status(self) -> int:
        return _STATUS.get(self.rule, 403)

    @property
    def detail(self) -> str:
        return f"{self.reason} ({self.evidence})" if self.evidence else self.reason
