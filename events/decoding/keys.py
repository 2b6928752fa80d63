"""MOVED"""

from needrate.events.decoding.paths import KeyIds as KeyIds  # noqa
from needrate.events.decoding.paths import TEXT_KEY_HEADER as TEXT_KEY_HEADER
from needrate.events.decoding.paths import KEY_FORMS as KEY_FORMS
from needrate.events.decoding.paths import is_key_path as is_key_path
from needrate.events.decoding.paths import read_key as read_key
from needrate.events.decoding.paths import likely_path as likely_path
from needrate.events.decoding.paths import framing_of_key as framing_of_key
from needrate.events.decoding.paths import shown as shown
