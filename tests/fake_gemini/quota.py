"""What one project has used of one model."""

import time
from collections import deque
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

from . import errors


class Usage:
    def __init__(self):
        self.today = 0
        self._recent = deque()
        self._recent_tokens = 0

    def admit(self, model, limits, window, tokens, now):
        """Count a request that arrived at `now`, or raise the 429, which uses nothing. Window 0 judges it alone."""
        while self._recent and (not window or self._recent[0][0] <= now - window):
            self._recent_tokens -= self._recent.popleft()[1]
        if not (limits.rpd and limits.rpm and limits.tpm):
            raise errors.not_on_tier(model)
        if self.today >= limits.rpd:
            raise errors.over_quota(model, [errors.RPD], limits.rpd, _seconds_to_reset())
        if len(self._recent) >= limits.rpm:
            raise errors.over_quota(model, [errors.RPM], limits.rpm, self._recent[-limits.rpm][0] + window - now)
        if (excess := self._recent_tokens + tokens - limits.tpm) > 0:
            raise errors.over_quota(model, [errors.TPM], limits.tpm, self._frees(excess, now) + window - now)
        self.today += 1
        self._recent.append((now, tokens))
        self._recent_tokens += tokens

    def _frees(self, excess, now):
        """The arrival time of the request that must leave the window to make room."""
        for arrived, tokens in self._recent:
            excess -= tokens
            if excess <= 0:
                return arrived
        return now


def _seconds_to_reset():
    tomorrow = datetime.now(ZoneInfo("America/Los_Angeles")) + timedelta(days=1)
    return round(tomorrow.replace(hour=0, minute=0, second=0).timestamp() - time.time())
