"""Says in the log, once each, what a long-running command's mapping does not fit."""

import logging
from collections.abc import Callable, Collection, Iterable
from itertools import islice

from needrate.events.decoding.mapping import FieldMapping
from needrate.events.decoding.mapping_check import ENOUGH_EVENTS, MappingCheck

log = logging.getLogger(__name__)


class MappingLog(MappingCheck):
    def __init__(
        self, mapping: FieldMapping, names: Collection[str], reword: Callable[[str], str] = str
    ) -> None:
        super().__init__(mapping, names)
        self._reword = reword
        self._spoke_of_keys = False

    def see(self, contents: Iterable[bytes]) -> None:
        if self.events < ENOUGH_EVENTS:
            super().see(islice(contents, ENOUGH_EVENTS - self.events))
            for finding in self.about_paths() if self.events == ENOUGH_EVENTS else ():
                log.warning("%s", self._reword(finding))

    def see_text_key(self, key: bytes) -> None:
        super().see_text_key(key)
        self._speak_of_keys()

    def see_misfit(self, key: bytes) -> None:
        super().see_misfit(key)
        self._speak_of_keys()

    def _speak_of_keys(self) -> None:
        for finding in () if self._spoke_of_keys else self.about_keys():
            self._spoke_of_keys = True
            log.warning("%s", self._reword(finding))
